//! The least that a broker could do: copy bytes from a socket to a file, and from the file back.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use crate::broker::Broker;
use crate::workloads::{BULK_BYTES, Figure, bulk_figures, cost_of_reading, cost_of_writing};

pub const FLAG: &str = "--floor";
/// librdkafka's largest batch.
const CHUNK: usize = 1_000_000;

pub fn command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FLAG);
    Ok(command)
}

/// Connections come in pairs: the first fills a new file, and the second gets it back.
pub fn serve() -> Result<ExitCode> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    // As Ottla does, or a machine that defaults to BBR would raise the floor.
    socket2::SockRef::from(&listener).set_tcp_congestion(b"reno")?;
    fs::write("draft", serde_json::json!({"bootstrap": listener.local_addr()?}).to_string())?;
    fs::rename("draft", "ready")?;
    let mut buffer = vec![0; CHUNK];
    for number in 0.. {
        let (mut file, mut writer) = (File::create(number.to_string())?, listener.accept()?.0);
        for _ in 0..BULK_BYTES / CHUNK {
            writer.read_exact(&mut buffer)?;
            file.write_all(&buffer)?;
        }
        drop(writer);
        let (file, reader) = (File::open(number.to_string())?, listener.accept()?.0);
        while rustix::fs::sendfile(&reader, &file, None, CHUNK)? > 0 {}
    }
    Ok(ExitCode::SUCCESS)
}

pub fn bare_copy(floor: &Broker) -> Result<Vec<(Figure, f64)>> {
    let mut chunk = vec![1; CHUNK];
    let written = cost_of_writing(floor, BULK_BYTES, || {
        let mut socket = TcpStream::connect(&floor.bootstrap)?;
        (0..BULK_BYTES / CHUNK).try_for_each(|_| socket.write_all(&chunk))?;
        socket.shutdown(Shutdown::Write)?;
        io::copy(&mut socket, &mut io::sink())?;
        Ok(())
    })?;
    let read = cost_of_reading(floor, BULK_BYTES, || {
        let mut socket = TcpStream::connect(&floor.bootstrap)?;
        (0..BULK_BYTES / CHUNK).try_for_each(|_| socket.read_exact(&mut chunk))?;
        ensure!(socket.read(&mut chunk)? == 0, "more came back than was sent");
        Ok(())
    })?;
    Ok(bulk_figures(written, read))
}
