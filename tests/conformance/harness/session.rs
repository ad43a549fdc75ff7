//! Takes the steps of one scenario on one cluster, and keeps the trace: each step, then its answers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::connection::{Connection, RESPONSE_TIMEOUT, Reply};
use super::expression::{Scope, Variables, is_in_name};
use super::layout::{Api, error_name};
use super::names::Names;
use super::response;
use super::secured;
use super::syntax::{self, Line, Step, Term};
use super::target::{self, Target};
use super::value::{Fields, Value};
use super::version::Version;

const CLOSED: &str = "closed";
const SILENCE: &str = "no reply yet";
const QUIET_TIME: Duration = Duration::from_millis(300);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The `define` lines that a scenario may use, by name.
pub type Definitions = BTreeMap<String, Line>;

pub struct Session<'a> {
    target: &'a dyn Target,
    definitions: &'a Definitions,
    names: Names,
    variables: Variables,
    connections: BTreeMap<String, Connection>,
    pub trace: String,
    /// How long `pending` listens for a reply.
    pub quiet_time: Duration,
    /// Whether `pending` first proves that the broker has parked the request.
    pub proves_parking: bool,
    /// Whether connections have to log in.
    pub is_secured: bool,
}

/// What a definition's steps inherit from the step that uses it.
#[derive(Clone, Default)]
struct Inherited {
    connection: Option<String>,
    send_only: bool,
    only: Vec<String>,
    is_nested: bool,
}

impl<'a> Session<'a> {
    pub fn new(scenario: &str, target: &'a dyn Target, definitions: &'a Definitions) -> Self {
        Self {
            target,
            definitions,
            names: Names::new(scenario),
            variables: Variables::default(),
            connections: BTreeMap::new(),
            trace: String::new(),
            quiet_time: QUIET_TIME,
            proves_parking: true,
            is_secured: false,
        }
    }

    /// Whether this is what `pending` gives when no reply has come.
    pub fn is_silence(answer: &Value) -> bool {
        matches!(answer, Value::Word(word) if word == SILENCE)
    }

    /// Returns the last answer.
    pub fn run(&mut self, lines: &[Line]) -> Result<Value> {
        self.run_lines(lines, &Inherited::default(), &[])
    }

    fn run_lines(&mut self, lines: &[Line], inherited: &Inherited, loop_variables: &[(&str, &str)]) -> Result<Value> {
        lines.iter().try_fold(Value::Null, |last, line| {
            let result = match (line.after("for"), line.after("on")) {
                (Some(header), _) => self.run_loop(header, &line.children, inherited, loop_variables),
                (_, Some(releases)) => match crate::catalog::releases(releases)?.contains(&self.target.release()) {
                    true => self.run_lines(&line.children, inherited, loop_variables),
                    false => Ok(last),
                },
                (None, None) => {
                    if !inherited.is_nested {
                        self.trace += &format!("> {}\n", with_values(&line.text, loop_variables));
                    }
                    syntax::step(&line.text).and_then(|step| self.run_step(&step, inherited))
                }
            };
            result.with_context(|| format!("line {}: {}", line.number, line.text))
        })
    }

    /// `for NAME in ITEMS`, where an item may be a range, or an API for each of its versions in the release.
    fn run_loop(
        &mut self,
        header: &str,
        body: &[Line],
        inherited: &Inherited,
        outer: &[(&str, &str)],
    ) -> Result<Value> {
        let (name, items) = header.split_once(" in ").context("expected `for NAME in ITEMS`")?;
        let mut last = Value::Null;
        for term in syntax::terms(items)? {
            let word = term.word().unwrap_or_default();
            let range = word.split_once("..").and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
            let number = |number: i64| (Value::Int(number), number.to_string());
            let values: Vec<_> = match (range, Api::named(word)) {
                (Some(range), _) => range.map(number).collect(),
                (_, Ok(api)) => self.target.release().api_versions(api.key).map(i64::from).map(number).collect(),
                _ => vec![(self.scope().evaluate(&term.expression)?, term.text)],
            };
            for (value, text) in values {
                self.variables.insert(name.to_owned(), value);
                last = self.run_lines(body, inherited, &[outer, &[(name, &text)]].concat())?;
            }
        }
        Ok(last)
    }

    fn run_step(&mut self, step: &Step, inherited: &Inherited) -> Result<Value> {
        let named = step.connection.as_ref().map(|name| self.scope().evaluate(&syntax::Expression::Word(name.clone())));
        let inherited = Inherited {
            connection: named.map(|name| name?.string()).transpose()?.or(inherited.connection.clone()),
            send_only: step.send_only || inherited.send_only,
            only: if step.only.is_empty() { inherited.only.clone() } else { step.only.clone() },
            is_nested: true,
        };
        let deadline = Instant::now() + RESPONSE_TIMEOUT;
        let trace_length = self.trace.len();
        let mut answer = self.act(step, &inherited)?;
        while !self.holds(&step.until, &answer)? {
            ensure!(Instant::now() < deadline && answer != Value::word(CLOSED), "the condition did not come true");
            std::thread::sleep(RETRY_PAUSE);
            self.trace.truncate(trace_length);
            answer = self.act(step, &inherited)?;
        }
        self.variables.extend(step.variable.clone().map(|name| (name, answer.clone())));
        Ok(answer)
    }

    fn holds(&mut self, conditions: &[Term], answer: &Value) -> Result<bool> {
        Ok(self.scope().arguments(conditions)?.1.iter().all(|(left, wanted)| {
            let path = left.trim_end_matches(['!', '>', '<']);
            let Ok(found) = answer.at(path) else { return false };
            match (&left[path.len()..], &found, wanted) {
                (">", Value::Int(found), Value::Int(wanted)) => found >= wanted,
                ("<", Value::Int(found), Value::Int(wanted)) => found <= wanted,
                (operator, Value::Int(code), Value::Bytes(name)) => {
                    (error_name(*code).as_bytes() == name) != (operator == "!")
                }
                (operator, ..) => (found == *wanted) != (operator == "!"),
            }
        }))
    }

    fn act(&mut self, step: &Step, inherited: &Inherited) -> Result<Value> {
        let (positional, named) = self.scope().arguments(&step.arguments)?;
        let name = inherited.connection.as_deref().unwrap_or("main");
        if let Some(definition) = self.definitions.get(&step.verb) {
            return self.run_definition(definition, positional, named, inherited);
        }
        match (step.verb.as_str(), &positional[..]) {
            ("receive", []) => return self.receive(name, RESPONSE_TIMEOUT, &inherited.only),
            ("pending", []) => {
                if self.proves_parking {
                    self.wait_until_parked(name)?;
                }
                return self.receive(name, self.quiet_time, &inherited.only);
            }
            ("let", []) => self.variables.extend(named),
            ("sleep", [milliseconds]) => std::thread::sleep(Duration::from_millis(milliseconds.int()?.try_into()?)),
            ("connect", []) => self.connect(name, &Value::Struct(named))?,
            ("close", []) => drop(self.connections.remove(name)),
            ("write", [bytes]) => self.connection(name)?.write(&bytes.bytes()?)?,
            ("settle", []) => self.target.settle()?,
            ("stop_broker", [id]) => self.target.stop_broker(id.int()?.try_into()?)?,
            ("start_broker", [id]) => self.target.start_broker(id.int()?.try_into()?)?,
            (api, [version, trailing @ ..]) => {
                let api = Api::named(api)?;
                let version = Version::parse(&version.string()?, api, self.target.release())?;
                let trailing = trailing.iter().map(Value::bytes).collect::<Result<Vec<_>>>()?.concat();
                let answer_is_due = self.connection(name)?.send(api, version, &Value::Struct(named), &trailing)?;
                if answer_is_due && !inherited.send_only {
                    return self.receive(name, RESPONSE_TIMEOUT, &inherited.only);
                }
            }
            (verb, _) => bail!("{verb} is not defined, or takes other arguments"),
        }
        Ok(Value::Null)
    }

    /// `define NAME PARAMETER... PARAMETER=DEFAULT...`. Arguments go by position or by name.
    fn run_definition(
        &mut self,
        definition: &Line,
        positional: Vec<Value>,
        named: Fields,
        inherited: &Inherited,
    ) -> Result<Value> {
        let callers_variables = self.variables.clone();
        let mut positional = positional.into_iter();
        let mut named = Variables::from_iter(named);
        for parameter in &syntax::terms(&definition.text)?[2..] {
            let name = parameter.name.as_deref().or(parameter.word()).context("a parameter needs a name")?;
            let value = match named.remove(name).or_else(|| positional.next()) {
                Some(value) => value,
                None if parameter.name.is_some() => self.scope().evaluate(&parameter.expression)?,
                None => bail!("{name} is missing from `{}`", definition.text),
            };
            self.variables.insert(name.to_owned(), value);
        }
        ensure!(named.is_empty() && positional.len() == 0, "too many arguments for `{}`", definition.text);
        let answer = self.run_lines(&definition.children, inherited, &[]);
        self.variables = callers_variables;
        answer
    }

    /// Waits until the broker has taken up the connection's oldest request, so that silence afterwards means that the
    /// request is parked, and not that the broker is slow. It leaves no trace.
    ///
    /// The broker must first read the request from its socket, and then respond to a later request on a new connection. For
    /// a group's request that is DescribeGroups, which Kafka queues behind it. On Ottla, every thread must then be seen idle.
    fn wait_until_parked(&mut self, name: &str) -> Result<()> {
        let is_secured = self.is_secured;
        let connection = self.connection(name)?;
        if !connection.wait_until_read()? {
            return Ok(());
        }
        let mut probe = Connection::open(&connection.broker_address()?, Value::Null)?;
        if is_secured {
            secured::log_in(&mut probe, secured::ADMIN)?;
        }
        match connection.awaited_group() {
            Some(group) => probe.call("DescribeGroups", 0, &Value::of([("groups", group.clone())]))?,
            None => probe.call("ApiVersions", 0, &Value::of([]))?,
        };
        self.target.wait_until_idle()
    }

    fn receive(&mut self, connection: &str, wait: Duration, only: &[String]) -> Result<Value> {
        let (sent, mut answer) = match self.connection(connection)?.receive(wait)? {
            Reply::Response(sent, answer) => (sent, answer),
            Reply::Frame(bytes) => return Ok(self.note(Value::Bytes(bytes))),
            Reply::NotYet if wait == RESPONSE_TIMEOUT => bail!("no reply came"),
            Reply::NotYet => return Ok(self.note(Value::word(SILENCE))),
            Reply::Closed => {
                self.connections.remove(connection);
                return Ok(self.note(Value::word(CLOSED)));
            }
        };
        response::normalize(sent.api.name, self.target.release(), &mut answer, &mut self.names);
        let label = format!("{} v{} ", sent.api.name, sent.version.named);
        response::to_recorded_form(&answer, only, &mut self.names).print(&label, 1, &mut self.trace);
        if target::takes_effect_later(sent.api.name) {
            self.target.settle()?;
        }
        Ok(answer)
    }

    fn note(&mut self, event: Value) -> Value {
        event.print("", 1, &mut self.trace);
        event
    }

    fn connection(&mut self, name: &str) -> Result<&mut Connection> {
        if !self.connections.contains_key(name) {
            self.connect(name, &Value::Null)?;
        }
        self.connections.get_mut(name).context("no connection")
    }

    /// The client id is the connection's name unless `options` gives one.
    fn connect(&mut self, name: &str, options: &Value) -> Result<()> {
        let broker = options.get("broker").map_or(Ok(1), Value::int)?;
        let bootstrap = self.target.bootstrap();
        let address = bootstrap.split(',').zip(1..).find(|(_, id)| *id == broker);
        let client_id = options.get("client_id").cloned().unwrap_or(Value::text(name));
        let mut connection =
            Connection::open(address.with_context(|| format!("there is no broker {broker}"))?.0, client_id)?;
        match options.get("user") {
            None if self.is_secured => secured::log_in(&mut connection, secured::ADMIN)?,
            None | Some(Value::Null) => {}
            Some(user) => secured::log_in(&mut connection, &user.string()?)?,
        }
        self.connections.insert(name.to_owned(), connection);
        Ok(())
    }

    fn scope(&mut self) -> Scope<'_> {
        Scope { variables: &self.variables, names: &mut self.names, release: self.target.release() }
    }
}

/// A step's text, with each loop variable replaced by its present item as it was written.
fn with_values(text: &str, loop_variables: &[(&str, &str)]) -> String {
    let mut parts = text.split('$');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let (name, rest) = part.split_at(part.find(|letter| !is_in_name(letter)).unwrap_or(part.len()));
        match loop_variables.iter().rfind(|(variable, _)| *variable == name) {
            Some((_, item)) => format!("{text}{item}{rest}"),
            None => format!("{text}${part}"),
        }
    })
}
