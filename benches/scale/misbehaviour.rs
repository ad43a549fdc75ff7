//! Clients that misbehave, each kind against a fresh broker of 512 MB, while one that behaves must be served.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::{DescribeGroupsRequest, MetadataRequest};

use crate::Table;
use crate::broker::Broker;
use crate::connection::framed;
use crate::requests::{
    FETCH_VERSION, PRODUCE_VERSION, batch, config_describing, creation, expanding_batch, fetching, offset_fetching,
    patient, production, text,
};

/// In KiB. It caps all that the process allocates, touched or not, and an allocation past it ends the process.
const MEMORY_CAP: &str = "-d 500000";
const MEMORY_CAP_MIB: f64 = 500_000.0 / 1024.0;
/// Long enough for stalled connections to lose their memory, and come back for more.
const DURATION: Duration = Duration::from_secs(12);
/// A third of what clients wait by default.
const MOST_SECONDS_FOR_A_ROUND: f64 = 10.0;
const PAUSE: Duration = Duration::from_millis(20);

struct Kind {
    name: &'static str,
    connections: usize,
    manner: Manner,
    /// What is sent. The connections take these in turn.
    messages: fn() -> Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Manner {
    /// It sends, and waits for an answer.
    Waits,
    NeverReads,
}

const KINDS: [Kind; 7] = [
    Kind {
        name: "tiny requests that declare huge counts",
        connections: 20,
        manner: Manner::Waits,
        messages: huge_counts,
    },
    Kind { name: "batches that expand to 2 GB", connections: 200, manner: Manner::Waits, messages: expanding_batches },
    Kind { name: "requests for 2^31-1 partitions", connections: 20, manner: Manner::Waits, messages: most_partitions },
    Kind { name: "large frames that stall", connections: 200, manner: Manner::Waits, messages: unfinished_frames },
    Kind { name: "clients that never read", connections: 200, manner: Manner::NeverReads, messages: large_answers },
    Kind { name: "small requests for huge answers", connections: 6, manner: Manner::Waits, messages: huge_answers },
    Kind { name: "requests of very many items", connections: 20, manner: Manner::Waits, messages: many_items },
];

pub fn all(table: &mut Table) -> Result<()> {
    for kind in &KINDS {
        let (slowest, peak_mib) = endure(kind).context(kind.name)?;
        table.at_most(kind.name, "peak memory (MiB)", peak_mib, MEMORY_CAP_MIB);
        table.at_most(kind.name, "slowest round (s)", slowest.as_secs_f64(), MOST_SECONDS_FOR_A_ROUND);
    }
    Ok(())
}

fn huge_counts() -> Vec<Vec<u8>> {
    let metadata = |version, body: &[u8]| {
        [&(10 + body.len() as u32).to_be_bytes()[..], &[0, 3, 0, version, 0, 0, 0, 0, 0xff, 0xff], body].concat()
    };
    vec![metadata(1, &i32::MAX.to_be_bytes()), metadata(12, &[0, 0xff, 0xff, 0xff, 0xff, 0x07])]
}

fn expanding_batches() -> Vec<Vec<u8>> {
    vec![framed(PRODUCE_VERSION, &production(["full"], 0..4, &expanding_batch(2000)))]
}

fn most_partitions() -> Vec<Vec<u8>> {
    vec![framed(7, &creation(["huge"], i32::MAX))]
}

/// From the bare size to nearly all of the frame.
fn unfinished_frames() -> Vec<Vec<u8>> {
    let start = |(size, sent): (u32, usize)| [&size.to_be_bytes()[..], &vec![0; sent]].concat();
    [(100_000_000, 0), (100_000_000, 99_000_000), (30_000_000, 29_000_000), (4_000_000, 3_900_000)].map(start).into()
}

fn large_answers() -> Vec<Vec<u8>> {
    vec![framed(FETCH_VERSION, &fetching(["full"], 0..20, 0)), framed(7, &offset_fetching("offsets", "full", 2000))]
}

fn huge_answers() -> Vec<Vec<u8>> {
    vec![
        framed(7, &offset_fetching("offsets", "full", 80_000)),
        framed(5, &DescribeGroupsRequest::default().with_groups(vec![text("members"); 80_000])),
        framed(4, &config_describing(10_000)),
    ]
}

/// Each is just within the default limit.
fn many_items() -> Vec<Vec<u8>> {
    vec![
        framed(5, &DescribeGroupsRequest::default().with_groups(vec![text(""); 340_000])),
        framed(4, &patient(fetching(["full"], 20..170_000, 0))),
        framed(3, &production(["full"], 0..170_000, &Default::default())),
        framed(1, &MetadataRequest::default().with_topics(Some(vec![Default::default(); 340_000]))),
    ]
}

/// Gives the time of the slowest round of the client that behaves, and the broker's peak memory.
fn endure(kind: &Kind) -> Result<(Duration, f64)> {
    let (broker, messages, is_over) = (furnished_broker()?, (kind.messages)(), AtomicBool::new(false));
    let address = broker.address.clone();
    thread::scope(|scope| {
        for message in messages.iter().cycle().take(kind.connections) {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _dropped = misbehave(&address, message, kind.manner);
                    thread::sleep(PAUSE);
                }
            });
        }
        let slowest = thread::scope(|scope| scope.spawn(|| behave(&broker)).join());
        let slowest =
            slowest.ok().with_context(|| format!("a round failed. Ottla's last words: {}", broker.last_words()));
        let peak_mib = broker.peak_resident_mib();
        is_over.store(true, Relaxed);
        // That ends the calls in which the others wait.
        drop(broker);
        Ok((slowest?, peak_mib?))
    })
}

/// It has things that are large to ask for.
fn furnished_broker() -> Result<Broker> {
    let broker = Broker::launch(MEMORY_CAP)?;
    let mut client = broker.connect();
    let codes = [
        client.create_topic("orders", 1),
        client.create_topic("full", 20),
        client.produce("full", 0..20, &batch(1_000_000, -1)),
        client.find_coordinator(0),
        client.commit("offsets", "full", 0, &"x".repeat(4096)),
        client.join("members", vec![0; 500_000].into()),
    ];
    ensure!(codes == [0; 6], "setting up failed with {codes:?}");
    Ok(broker)
}

fn misbehave(address: &str, message: &[u8], manner: Manner) -> io::Result<()> {
    let mut socket = TcpStream::connect(address)?;
    loop {
        socket.write_all(message)?;
        if let Manner::Waits = manner {
            let mut size = [0; 4];
            socket.read_exact(&mut size)?;
            io::copy(&mut (&socket).take(u32::from_be_bytes(size).into()), &mut io::sink())?;
        }
        thread::sleep(PAUSE);
    }
}

/// Each round connects, writes a plain megabyte and a compressed one, reads them and commits. It never retries.
fn behave(broker: &Broker) -> Duration {
    let (start, batches) = (Instant::now(), [batch(1_000_000, -1), expanding_batch(1)]);
    let rounds = (0..).step_by(batches.len()).take_while(|_| start.elapsed() < DURATION).map(|offset| {
        thread::sleep(10 * PAUSE);
        let (start, mut client) = (Instant::now(), broker.connect());
        batches.iter().for_each(|batch| assert_eq!(client.produce("orders", 0..1, batch), 0));
        assert_eq!(client.fetch(&fetching(["orders"], 0..1, offset)), [batches[0].len() + batches[1].len()]);
        assert_eq!(client.commit("billing", "orders", 0, ""), 0);
        start.elapsed()
    });
    rounds.max().unwrap_or(Duration::MAX)
}
