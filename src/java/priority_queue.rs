//! Java's `PriorityQueue`. Which of two equal items it returns first follows from the layout of its heap, and decides
//! which member of a Streams group gets a task.

/// A binary heap of items, each with the priority at which it was added. The lowest priority comes first.
pub(crate) struct PriorityQueue<P, T>(Vec<(P, T)>);

impl<P: PartialOrd, T> PriorityQueue<P, T> {
    pub fn add(&mut self, priority: P, item: T) {
        let mut index = self.0.len();
        self.0.push((priority, item));
        while index > 0 && self.0[index].0 < self.0[(index - 1) / 2].0 {
            self.0.swap(index, (index - 1) / 2);
            index = (index - 1) / 2;
        }
    }

    pub fn poll(&mut self) -> Option<T> {
        let heap = &mut self.0;
        let (_, first) = (!heap.is_empty()).then(|| heap.swap_remove(0))?;
        let mut index = 0;
        while index < heap.len() / 2 {
            let left = 2 * index + 1;
            let child = left + usize::from(heap.get(left + 1).is_some_and(|right| right.0 < heap[left].0));
            if heap[index].0 <= heap[child].0 {
                break;
            }
            heap.swap(index, child);
            index = child;
        }
        Some(first)
    }
}

impl<P: PartialOrd, T> FromIterator<(P, T)> for PriorityQueue<P, T> {
    fn from_iter<I: IntoIterator<Item = (P, T)>>(items: I) -> Self {
        let mut queue = Self(Vec::new());
        items.into_iter().for_each(|(priority, item)| queue.add(priority, item));
        queue
    }
}
