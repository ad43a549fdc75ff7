//! Replaces the values that differ between two correct runs with stable names: generated ids, clock readings and
//! addresses.
//!
//! A generated value gets a numbered name where it first appears, and keeps it. So a trace still shows which ids are
//! equal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use regex::bytes::{Captures, Regex};
use uuid::Uuid;

use super::layout::{api_name, error_name};
use super::value::Value;

/// `now(0)` is this long before the scenario's start, so that it never equals a reading of the broker's clock.
const HEAD_START_MS: i64 = 5_000;
const HOUR_MS: i64 = 3_600_000;
/// A number in this range is taken to be a timestamp.
const TIMESTAMP_RANGE_MS: std::ops::Range<i64> = 1_500_000_000_000..10_000_000_000_000;
/// Scenarios write their own UUIDs as numbers up to this. The UUIDs that a broker generates are random, and so are
/// larger.
const LARGEST_WRITTEN_UUID: u128 = 1_000_000;

/// Matches a generated value inside a message: a UUID, a producer id, a timestamp, or the clock minus `i64::MAX`, which
/// Kafka prints for an unlimited bound.
static GENERATED_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let producer = r"(?<label>[Pp]roducer(?: ?[Ii][Dd])?[ =:]+)(?<producer>\d+)";
    Regex::new(&format!(r"(?-u)(?<uuid>{uuid})|{producer}|(?<time>\b\d{{13}}\b)|(?<unbounded>-92233\d{{14}})")).unwrap()
});

/// Matches Kafka's description of a denied request, which includes threads, sockets and the addresses of Java objects.
static DESCRIBED_REQUEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)^Request .+ (needs \w+ permission|is not authorized)\.$").unwrap());

#[derive(Clone)]
pub struct Names {
    /// The prefix that `@` expands to. It keeps apart the scenarios that share one Kafka.
    pub prefix: String,
    started: i64,
    written_times: BTreeSet<i64>,
    topic_ids: BTreeMap<Vec<u8>, Uuid>,
    /// For each kind of generated value, the values in order of appearance.
    seen: BTreeMap<&'static str, Vec<Value>>,
    /// Generated strings that no pattern can recognize, with their names.
    aliases: Vec<(Vec<u8>, String)>,
}

impl Names {
    pub fn new(scenario: &str) -> Self {
        Self {
            prefix: prefix(scenario),
            started: clock(),
            written_times: BTreeSet::new(),
            topic_ids: BTreeMap::new(),
            seen: BTreeMap::new(),
            aliases: Vec::new(),
        }
    }

    pub fn now(&mut self, offset: i64) -> i64 {
        let time = self.started - HEAD_START_MS + offset;
        self.written_times.insert(time);
        time
    }

    /// The id that the latest response gave for this topic, or else an id that no topic has.
    pub fn topic_id(&self, topic: &[u8]) -> Uuid {
        self.topic_ids.get(topic).copied().unwrap_or(Uuid::from_u128(404))
    }

    pub fn topic_name(&self, id: &Value) -> Option<Value> {
        self.topic_ids.iter().find(|(_, known)| Value::Uuid(**known) == *id).map(|(name, _)| Value::Bytes(name.clone()))
    }

    /// Whether a name has the prefix of another scenario.
    pub fn is_foreign(&self, name: &[u8]) -> bool {
        let has_a_prefix = name.get(8) == Some(&b'-') && name[..8].iter().all(u8::is_ascii_hexdigit);
        has_a_prefix && !name.starts_with(self.prefix.as_bytes())
    }

    /// Remembers the ids in a response.
    pub fn learn(&mut self, api: &str, response: &Value) {
        for topic in response.get("topics").map_or(&[][..], Value::items) {
            if let (Some(Value::Bytes(name)), Some(Value::Uuid(id))) = (topic.get("name"), topic.get("topic_id"))
                && !id.is_nil()
            {
                self.topic_ids.insert(name.clone(), *id);
            }
        }
        match (api, response.get("producer_id"), response.get("member_id")) {
            ("InitProducerId", Some(id @ Value::Int(0..)), _) => drop(self.number("producer", id)),
            ("ConsumerGroupHeartbeat" | "JoinGroup", _, Some(id @ Value::Bytes(text))) if is_base64_uuid(text) => {
                let name = self.number("member", id);
                self.aliases.push((text.clone(), format!("<{name}>")));
            }
            _ => {}
        }
    }

    pub fn rename(&mut self, response: &mut Value) {
        response.each_field(&mut |field, value| match value {
            Value::List(items) => items.iter_mut().for_each(|item| self.rename_field(field, item)),
            _ => self.rename_field(field, value),
        });
    }

    fn rename_field(&mut self, field: &str, value: &mut Value) {
        let name = match (field, &*value) {
            (_, Value::Int(code)) if field.ends_with("error_code") => error_name(*code),
            ("api_key", Value::Int(key)) => match api_name(*key as i16) {
                Some(name) => name.to_owned(),
                None => return,
            },
            ("producer_id", Value::Int(_)) => self.producer(value),
            ("session_id", Value::Int(id)) if *id != 0 => self.number("session", value),
            ("port", Value::Int(1..)) => self.number("port", value),
            ("cluster_id", Value::Bytes(id)) if !id.is_empty() => self.number("cluster", value),
            ("log_dir", Value::Bytes(path)) if !path.is_empty() => self.number("directory", value),
            // These depend on the size of the disk, and on everything that the cluster has done.
            ("total_bytes" | "usable_bytes" | "finalized_features_epoch", Value::Int(0..)) => "some".to_owned(),
            (_, Value::Int(time)) if TIMESTAMP_RANGE_MS.contains(time) && field.contains("time") => self.time(*time),
            (_, Value::Uuid(id)) if id.as_u128() > LARGEST_WRITTEN_UUID => self.uuid(*id),
            (_, Value::Bytes(text)) => return *value = Value::Bytes(self.rename_in_text(field, text)),
            _ => return,
        };
        *value = Value::Word(name);
    }

    fn rename_in_text(&mut self, field: &str, text: &[u8]) -> Vec<u8> {
        let mut text = replace(text, self.prefix.as_bytes(), "@");
        if text.len() < 10 {
            return text;
        }
        if field.ends_with("message") {
            text = DESCRIBED_REQUEST.replace(&text, b"Request <request> $1.").into_owned();
            for id in self.topic_ids.clone().into_values() {
                let spelled = URL_SAFE_NO_PAD.encode(id);
                if text.windows(spelled.len()).any(|window| window == spelled.as_bytes()) {
                    text = replace(&text, spelled.as_bytes(), &format!("<{}>", self.uuid(id)));
                }
            }
        }
        for (generated, name) in &self.aliases {
            text = replace(&text, generated, name);
        }
        if field == "value" {
            for id in self.topic_ids.clone().into_values().filter(|id| !id.is_nil()) {
                if text.windows(id.as_bytes().len()).any(|window| window == id.as_bytes()) {
                    text = replace(&text, id.as_bytes(), &format!("<{}>", self.uuid(id)));
                }
            }
            text = self.rename_binary_clock_readings(text);
        }
        GENERATED_IN_TEXT.replace_all(&text, |found: &Captures| self.rename_match(field, found)).into_owned()
    }

    fn rename_match(&mut self, field: &str, found: &Captures) -> String {
        let part = |name| found.name(name).map(|part| String::from_utf8_lossy(part.as_bytes()).into_owned());
        let number = |name| part(name).and_then(|digits| digits.parse().ok());
        match (part("uuid"), number("producer"), number("time")) {
            (Some(uuid), ..) => format!("<{}>", self.number("uuid", &Value::text(uuid))),
            (_, Some(id), _) => format!("{}<{}>", part("label").unwrap_or_default(), self.producer(&Value::Int(id))),
            (.., Some(time)) if TIMESTAMP_RANGE_MS.contains(&time) && field.ends_with("message") => {
                format!("<{}>", self.time(time))
            }
            _ if part("unbounded").is_some() && field.ends_with("message") && number("unbounded") > Some(-i64::MAX) => {
                "<clock-max>".to_owned()
            }
            _ => String::from_utf8_lossy(&found[0]).into_owned(),
        }
    }

    /// Replaces timestamps inside binary values. The records of internal topics contain the time at which they were
    /// written.
    fn rename_binary_clock_readings(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let run = self.started..=clock();
        while let Some(at) = bytes.array_windows().position(|window| run.contains(&i64::from_be_bytes(*window))) {
            bytes.splice(at..at + 8, *b"<clock>");
        }
        bytes
    }

    fn time(&self, time: i64) -> String {
        match (time - self.started + HOUR_MS / 2).div_euclid(HOUR_MS) {
            _ if self.written_times.contains(&time) => format!("now({})", time - self.started + HEAD_START_MS),
            0 => "clock".to_owned(),
            hours => format!("clock{hours:+}h"),
        }
    }

    fn uuid(&mut self, id: Uuid) -> String {
        self.number("id", &Value::Uuid(id))
    }

    fn producer(&mut self, id: &Value) -> String {
        let is_generated = self.seen.get("producer").is_some_and(|ids| ids.contains(id));
        if is_generated { self.number("producer", id) } else { id.to_string() }
    }

    fn number(&mut self, kind: &'static str, value: &Value) -> String {
        let seen = self.seen.entry(kind).or_default();
        let index = seen.iter().position(|known| known == value).unwrap_or_else(|| {
            seen.push(value.clone());
            seen.len() - 1
        });
        format!("{kind}{}", index + 1)
    }
}

pub fn prefix(scenario: &str) -> String {
    format!("{:08x}-", crc32c::crc32c(scenario.as_bytes()))
}

fn is_base64_uuid(text: &[u8]) -> bool {
    URL_SAFE_NO_PAD.decode(text).is_ok_and(|bytes| bytes.len() == 16)
}

fn replace(mut text: &[u8], old: &[u8], new: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(at) = text.windows(old.len()).position(|window| window == old) {
        replaced.extend([&text[..at], new.as_bytes()].concat());
        text = &text[at + old.len()..];
    }
    [&replaced, text].concat()
}

fn clock() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
