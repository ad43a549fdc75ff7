//! Starts the program in a scratch directory, with none of the caller's `OTTLA_*` variables.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use bytes::{Buf, Bytes};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    DescribeConfigsRequest, MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const FREE_PORT: &str = "127.0.0.1:0";

/// Types of config resource.
pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

/// A working directory. Its `tmp` is the program's temporary directory.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.path("tmp")).unwrap();
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with_file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn entries(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The program with these arguments, which are split on spaces.
    pub fn ottla(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
        command.args(arguments.split_whitespace()).current_dir(self.path("")).stdin(Stdio::null());
        // SAFETY: the closure makes one system call. Under `nohup` the program would rightly ignore a test's SIGHUP.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGHUP, libc::SIG_DFL))) };
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", self.path("tmp"));
        command
    }

    /// Serves on free ports.
    pub fn serve(&self, arguments: &str) -> Server {
        Server::start(self.ottla(arguments).args(["--listen", FREE_PORT]))
    }
}

/// A child process whose stdout is read line by line, and which is killed if the test fails.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: tempfile::NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(File::create(&stderr).unwrap()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line, or none once stdout is closed.
    pub fn line(&mut self) -> Option<String> {
        (&mut self.stdout).lines().next().map(Result::unwrap)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Sends a signal and gives the exit code.
    pub fn end_with(&mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.exit_code()
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// `ottla serve`, with what its start-up message said.
pub struct Server {
    pub process: Process,
    pub bootstrap: String,
    pub url: Option<String>,
    pub data: String,
}

impl Server {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::try_start(command).unwrap_or_else(|log| panic!("ottla did not start: {log}"))
    }

    /// Fails with the log if the program exits instead.
    pub fn try_start(command: &mut Command) -> Result<Self, String> {
        let mut process = Process::spawn(command);
        let (mut bootstrap, mut url) = (String::new(), None);
        while let Some(line) = process.line() {
            match line.trim().split_once(' ').map(|(label, text)| (label, text.trim().to_owned())) {
                Some(("Kafka", text)) => bootstrap = text,
                Some(("HTTP", text)) => url = Some(text),
                Some(("Data", data)) => return Ok(Self { process, bootstrap, url, data }),
                _ => {}
            }
        }
        Err(process.log())
    }

    pub fn stop(mut self) {
        assert_eq!(self.process.end_with(Signal::TERM), Some(0));
    }

    pub fn metadata(&self) -> MetadataResponse {
        metadata(self.bootstrap.split(',').next().unwrap())
    }

    /// Each topic as `NAME:PARTITIONS:REPLICAS`.
    pub fn topics(&self) -> Vec<String> {
        let topics = self.metadata().topics.into_iter().filter(|topic| !topic.is_internal);
        let mut shapes: Vec<String> = topics
            .map(|it| {
                format!("{}:{}:{}", it.name.unwrap().0, it.partitions.len(), it.partitions[0].replica_nodes.len())
            })
            .collect();
        shapes.sort();
        shapes
    }

    pub fn topic_config(&self, topic: &'static str, name: &'static str) -> String {
        let resource = DescribeConfigsResource::default().with_resource_type(TOPIC).with_resource_name(topic.into());
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![resource.with_configuration_keys(Some(vec![name.into()]))]);
        call(&self.bootstrap, 4, &request).results[0].configs[0].value.as_ref().unwrap().to_string()
    }
}

pub fn metadata(address: &str) -> MetadataResponse {
    call(address, 12, &MetadataRequest::default().with_topics(None))
}

/// Each broker as `ID@HOST:PORT`.
pub fn brokers(metadata: &MetadataResponse) -> Vec<String> {
    let mut brokers: Vec<String> =
        metadata.brokers.iter().map(|broker| format!("{}@{}:{}", broker.node_id.0, broker.host, broker.port)).collect();
    brokers.sort();
    brokers
}

pub fn call<R: Request>(address: &str, version: i16, request: &R) -> R::Response {
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    let mut frame = Vec::new();
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).unwrap();

    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        socket.read_exact(&mut bytes).unwrap();
        Bytes::from(bytes)
    };
    let length = read(4).get_u32();
    let mut reply = read(length as usize);
    ResponseHeader::decode(&mut reply, R::Response::header_version(version)).unwrap();
    R::Response::decode(&mut reply, version).unwrap()
}

/// The whole response to a GET.
pub fn get(url: &str, path: &str) -> String {
    http(url, &format!("GET {path}"), &[], "")
}

/// The whole response to `METHOD PATH`. Unless `headers` give a `Host`, it is the URL's.
pub fn http(url: &str, request: &str, headers: &[&str], body: &str) -> String {
    let address = url.strip_prefix("http://").unwrap();
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then(|| format!("Host: {address}"));
    let headers: String =
        headers.iter().copied().chain(host.as_deref()).map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let message = format!("{request} HTTP/1.1\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}");
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(message.as_bytes()).unwrap();
    std::io::read_to_string(socket).unwrap()
}

/// Runs a command to its end, and gives its exit code and all that it printed.
pub fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Starts the program on a port that the test chooses, and tries others while that one is taken.
/// They lie below those that systems hand out themselves.
pub fn on_some_port(command: impl Fn(u16) -> Command) -> (u16, Server) {
    let mut log = String::new();
    for port in std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).take(50) {
        match Server::try_start(&mut command(port)) {
            Ok(server) => return (port, server),
            Err(refusal) => log = refusal,
        }
    }
    panic!("ottla did not start: {log}");
}

/// The status and the body of the answer to `METHOD PATH`.
pub fn ask(server: &Server, request: &str, body: &serde_json::Value) -> (u16, String) {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let response = http(server.url.as_deref().unwrap(), request, &[], &body);
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

/// The JSON of an answer that must be a success.
#[track_caller]
pub fn api(server: &Server, request: &str, body: serde_json::Value) -> serde_json::Value {
    let (status, answer) = ask(server, request, &body);
    assert_eq!(status, 200, "{request}: {answer}");
    serde_json::from_str(&answer).unwrap()
}
