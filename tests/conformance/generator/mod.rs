//! Differential testing: sends the same random request sequences to Kafka and to Ottla, and reports the first
//! difference.
//!
//! `grammar.txt` generates a sequence's steps from a seed. The report prints them as a scenario that is ready to
//! record.

mod grammar;
mod members;
mod pair;

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};

use self::grammar::Grammar;
use self::members::Members;
use self::pair::{Halt, Pace, Pair};
use crate::catalog::{self, ROOT};
use crate::harness::kafka::Kafka;
use crate::harness::session::Definitions;
use crate::harness::target::{Ottla, Setup, Target};
use crate::record;
use crate::release::KafkaVersion;

/// Both clusters are replaced after this many sequences, which is cheaper than deleting the sequences' topics and
/// groups.
const SEQUENCES_PER_CLUSTER: usize = 1000;
const SEQUENCES_AT_ONCE: usize = 48;
/// A difference is reported only if it recurs in this many runs at the slow pace.
const CONFIRMATIONS: usize = 4;

/// No timeout may fire during a sequence. Few threads and partitions save Kafka's CPU, and make it handle requests from
/// different connections in the order in which they were sent.
const PROPERTIES: [(&str, &str); 18] = [
    ("log.initial.task.delay.ms", "86400000"),
    ("log.cleaner.backoff.ms", "86400000"),
    ("group.consumer.session.timeout.ms", "600000"),
    ("group.consumer.max.session.timeout.ms", "600000"),
    ("group.streams.session.timeout.ms", "600000"),
    ("group.streams.max.session.timeout.ms", "600000"),
    // Kafka 3.9 knows the assignors only by their classes.
    (
        "group.consumer.assignors",
        "org.apache.kafka.coordinator.group.assignor.RangeAssignor,org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    ),
    ("group.share.session.timeout.ms", "600000"),
    ("group.share.max.session.timeout.ms", "600000"),
    ("group.share.record.lock.duration.ms", "60000"),
    ("share.coordinator.state.topic.num.partitions", "2"),
    ("share.coordinator.append.linger.ms", "0"),
    ("max.incremental.fetch.session.cache.slots", "100000"),
    ("offsets.topic.num.partitions", "2"),
    ("group.coordinator.append.linger.ms", "0"),
    ("group.coordinator.threads", "1"),
    ("num.network.threads", "1"),
    ("num.io.threads", "1"),
];

#[derive(clap::Parser)]
#[command(name = "compat/generate", about = "Compares Ottla with Kafka on random sequences of requests")]
pub struct Options {
    /// The release of Kafka to compare with
    #[arg(long, value_name = "RELEASE", default_value_t)]
    kafka_version: KafkaVersion,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many sequences to run, each with the next seed
    #[arg(long, default_value_t = 10_000)]
    count: u64,
    /// Stop after this many differences
    #[arg(long, default_value_t = 1)]
    differences: usize,
    /// The rule of the grammar that makes a sequence
    #[arg(long, default_value = "sequence")]
    rule: String,
    /// Print Kafka's trace of each sequence
    #[arg(long)]
    trace: bool,
}

#[derive(Default)]
struct Counters {
    sequences: AtomicUsize,
    answers: AtomicUsize,
    differences: AtomicUsize,
    /// Sequences that differed once but not when rerun, because of a race or a hash map's order.
    not_repeated: AtomicUsize,
    /// Sequences that ended early because Kafka responded with UNKNOWN_SERVER_ERROR and Ottla did not.
    kafka_threw: AtomicUsize,
}

struct Run<'a> {
    options: &'a Options,
    grammar: &'a Grammar,
    definitions: &'a Definitions,
    targets: [&'a dyn Target; 2],
    counts: &'a Counters,
}

pub fn generate(options: &Options) -> Result<ExitCode> {
    let grammar =
        Grammar::read(&std::fs::read_to_string(format!("{ROOT}/generator/grammar.txt"))?, options.kafka_version)?;
    let definitions = catalog::definitions("generated")?;
    let setup = Setup {
        brokers: 1,
        is_secured: false,
        properties: PROPERTIES.map(|(key, value)| (key.into(), value.into())).into(),
    };
    let counts = Counters::default();
    let started = Instant::now();
    let goes_on = || read(&counts.differences) < options.differences;

    let seeds: Vec<u64> = (options.seed..).take(options.count.try_into()?).collect();
    for seeds in seeds.chunks(SEQUENCES_PER_CLUSTER).take_while(|_| goes_on()) {
        let kafka = Kafka::start(options.kafka_version, &setup)?;
        let ottla = Ottla::start(options.kafka_version, &setup)?;
        let targets: [&dyn Target; 2] = [&kafka, &ottla];
        targets.iter().try_for_each(|target| catalog::prepare(*target, &setup, false))?;
        let run = Run { options, grammar: &grammar, definitions: &definitions, targets, counts: &counts };
        // When any topic is deleted, Kafka 3.9 drops every empty group that has no offsets, also those of other sequences.
        let (deleting, others): (Vec<u64>, Vec<u64>) = seeds.iter().partition(|seed| run.deletes_topics(**seed));
        for seeds in [deleting, others] {
            record::in_parallel(SEQUENCES_AT_ONCE, seeds.into_iter().take_while(|_| goes_on()), |seed| run.check(seed));
        }
        println!(
            "{} sequences from seed {}, {} answers compared, {} s: {} differ, {} differed only once, {} made Kafka throw",
            read(&counts.sequences),
            options.seed,
            read(&counts.answers),
            started.elapsed().as_secs(),
            read(&counts.differences),
            read(&counts.not_repeated),
            read(&counts.kafka_threw),
        );
    }
    Ok(if read(&counts.differences) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Run<'_> {
    fn check(&self, seed: u64) {
        let mut pair = Pair::new(&format!("seed {seed}"), self.targets, self.definitions, Pace::Fast);
        let outcome = self.generate(seed, &mut pair);
        add(&self.counts.sequences, 1);
        add(&self.counts.answers, pair.responses);
        if self.options.trace {
            println!("=== seed {seed}\n{}", pair.kafkas_trace());
        }
        let Err(error) = outcome else { return };
        match error.downcast_ref() {
            Some(Halt::KafkaThrew) => {
                add(&self.counts.kafka_threw, 1);
                let request = pair.steps.iter().rfind(|step| !step.contains("pending"));
                println!("Seed {seed}: Kafka threw at `{}`", request.map_or("", String::as_str));
            }
            Some(Halt::Differs(difference)) if !self.differs_again(seed, &pair.steps) => {
                add(&self.counts.not_repeated, 1);
                println!("Seed {seed} differed once, and not when run again:\n{difference}");
            }
            _ => {
                add(&self.counts.differences, 1);
                println!("scenario seed {seed}\n  {}\n\n{error:#}\n", pair.steps.join("\n  "));
            }
        }
    }

    fn deletes_topics(&self, seed: u64) -> bool {
        let steps = self.grammar.steps(&self.options.rule, &mut fastrand::Rng::with_seed(seed)).unwrap_or_default();
        steps.iter().any(|step| step.starts_with("delete @") || step.starts_with("DeleteTopics"))
    }

    /// A step that starts with `!` names the group member that acts next.
    fn generate(&self, seed: u64, pair: &mut Pair) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(seed);
        let steps = self.grammar.steps(&self.options.rule, &mut random).context("in the grammar")?;
        let mut members = Members::new(self.grammar, random);
        steps.iter().try_for_each(|step| match step.strip_prefix('!') {
            Some(member) => members.act(member, pair),
            None => members.run_other_step(step, pair),
        })
    }

    fn differs_again(&self, seed: u64, steps: &[String]) -> bool {
        (1..=CONFIRMATIONS).all(|run| {
            let mut pair = Pair::new(&format!("seed {seed}, run {run}"), self.targets, self.definitions, Pace::Slow);
            steps.iter().any(|step| pair.step(step).is_err())
        })
    }
}

fn add(counter: &AtomicUsize, count: usize) {
    counter.fetch_add(count, Ordering::Relaxed);
}

fn read(counter: &AtomicUsize) -> usize {
    counter.load(Ordering::Relaxed)
}
