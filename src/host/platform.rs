//! Calls that differ between operating systems.

use std::fs::{self, File, Metadata};
use std::io::{self, IoSlice};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpStream;

use super::FileRange;

/// How much of a file is in memory at a time where there is no `sendfile`.
const COPY_CHUNK: usize = 64 * 1024;
/// The limit on open files that every version of macOS allows. It reports no hard limit, but has one.
#[cfg(unix)]
const OPEN_MAX: u64 = 10_240;

/// Sends a file range to a socket: with `sendfile` on Linux, and through a bounded buffer elsewhere.
pub(crate) async fn send_range(socket: &TcpStream, range: &FileRange) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(file) = range.file.as_os_file() {
        let mut position = range.position;
        let end = range.position + range.len as u64;
        while position < end {
            let left = (end - position) as usize;
            let send = || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), left)?);
            if socket.async_io(tokio::io::Interest::WRITABLE, send).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        return Ok(());
    }
    copy_range(socket, range).await
}

async fn copy_range(socket: &TcpStream, range: &FileRange) -> io::Result<()> {
    let mut buffer = vec![0; range.len.min(COPY_CHUNK)];
    for start in (0..range.len).step_by(COPY_CHUNK) {
        let chunk = &mut buffer[..(range.len - start).min(COPY_CHUNK)];
        range.file.read_exact_at(chunk, range.position + start as u64)?;
        send_bytes(socket, chunk, SendMode::Immediate).await?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendMode {
    Immediate,
    /// The kernel may hold the bytes back to share a packet with the next send (`MSG_MORE`, on Linux).
    MoreFollows,
}

/// Sends all of `bytes` to a socket.
pub(crate) async fn send_bytes(socket: &TcpStream, mut bytes: &[u8], mode: SendMode) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let flags = rustix::net::SendFlags::NOSIGNAL
        | if mode == SendMode::MoreFollows { rustix::net::SendFlags::MORE } else { rustix::net::SendFlags::empty() };
    #[cfg(target_os = "linux")]
    let send = |bytes| Ok(rustix::net::send(socket, bytes, flags)?);
    #[cfg(not(target_os = "linux"))]
    let (send, _) = (|bytes| socket.try_write(bytes), mode);
    while !bytes.is_empty() {
        bytes = &bytes[socket.async_io(tokio::io::Interest::WRITABLE, || send(bytes)).await?..];
    }
    Ok(())
}

/// Whether the peer has closed the connection. Only Linux can detect that while received bytes are still unread.
pub(crate) fn has_hung_up(socket: &TcpStream) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }
    #[cfg(not(target_os = "linux"))]
    match socket2::SockRef::from(socket).peek(&mut [std::mem::MaybeUninit::uninit()]) {
        Ok(waiting) => waiting == 0,
        Err(error) => error.kind() != io::ErrorKind::WouldBlock,
    }
}

#[cfg(unix)]
pub(super) fn read_exact_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, position)
}

#[cfg(windows)]
pub(super) fn read_exact_at(file: &File, mut buffer: &mut [u8], mut position: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, position)?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[read..];
        position += read as u64;
    }
    Ok(())
}

/// Writes a prefix of `slices`, and returns its length in bytes. The first slice must not be empty.
#[cfg(unix)]
pub(super) fn write_at(file: &File, slices: &[IoSlice<'_>], position: u64) -> io::Result<usize> {
    Ok(rustix::io::pwritev(file, slices, position)?)
}

/// Writes a prefix of `slices`, and returns its length in bytes. The first slice must not be empty.
#[cfg(windows)]
pub(super) fn write_at(file: &File, slices: &[IoSlice<'_>], position: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_write(file, &slices[0], position)
}

/// Creates a directory and its missing parents with mode 0700. On Windows they inherit their parent's permissions.
pub(super) fn create_private_dirs(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Removes all access by other users to a directory. On Windows it keeps its inherited permissions.
pub(crate) fn make_private(dir: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(dir, fs::Permissions::from_mode(dir.metadata()?.permissions().mode() & !0o077))
    }
    #[cfg(not(unix))]
    dir.metadata().map(drop)
}

/// Whether both describe the same file. One of them must be open, or its inode number could have been reused.
pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    #[cfg(unix)]
    return (one.dev(), one.ino()) == (other.dev(), other.ino());
    #[cfg(not(unix))]
    return one.created().ok() == other.created().ok();
}

/// Whether two files have the same owner. Always true on Windows, where each user has a private temporary directory.
pub(crate) fn has_same_owner(one: &Metadata, other: &Metadata) -> bool {
    #[cfg(unix)]
    return one.uid() == other.uid();
    #[cfg(not(unix))]
    (one, other, true).2
}

/// The total size of the file system that holds `path`, and the space available to this user, in bytes.
pub(crate) fn disk_space(path: &Path) -> Option<(u64, u64)> {
    #[cfg(unix)]
    return rustix::fs::statvfs(path).ok().map(|disk| (disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize));
    #[cfg(not(unix))]
    (path, None).1
}

/// The process's limit on open files and sockets, if there is one.
pub(crate) fn open_file_limit() -> Option<u64> {
    #[cfg(unix)]
    return getrlimit(Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}

/// Raises the soft limit on open files to the hard limit. Only the program does this, since it owns its process.
pub(crate) fn raise_open_file_limit() {
    #[cfg(unix)]
    raise_open_file_limit_towards(u64::MAX);
}

/// Raises a soft limit on open files that is below `OPEN_MAX`, as far as the hard limit allows. macOS starts a process
/// with 256, which the clusters and clients of a few parallel tests use up.
pub(super) fn raise_low_open_file_limit() {
    #[cfg(unix)]
    raise_open_file_limit_towards(OPEN_MAX);
}

#[cfg(unix)]
fn raise_open_file_limit_towards(wanted: u64) {
    if let Some(raised) = raised_limit(getrlimit(Resource::Nofile), wanted)
        && let Err(error) = setrlimit(Resource::Nofile, raised)
    {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

/// Returns the limit that is closest to `wanted` and sure to be allowed, or None if the current one is no lower.
#[cfg(unix)]
fn raised_limit(limit: Rlimit, wanted: u64) -> Option<Rlimit> {
    let allowed = wanted.min(limit.maximum.unwrap_or(OPEN_MAX));
    (limit.current? < allowed).then_some(Rlimit { current: Some(allowed), ..limit })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn the_native_and_the_portable_path_send_the_same_bytes() {
        let content: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
        let mut file = tempfile::tempfile().unwrap();
        io::Write::write_all(&mut file, &content).unwrap();
        let range = FileRange { file: Arc::new(file), position: 7, len: 900_001 };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sender = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut receiver, _) = listener.accept().await.unwrap();

        tokio::spawn(async move {
            send_range(&sender, &range).await.unwrap();
            copy_range(&sender, &range).await.unwrap();
        });

        let mut received = Vec::new();
        receiver.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, content[7..900_008].repeat(2));
    }

    #[cfg(unix)]
    #[test]
    fn the_limit_on_open_files_is_raised_and_never_lowered() {
        let raised = |current, maximum, wanted| raised_limit(Rlimit { current, maximum }, wanted)?.current;

        assert_eq!(raised(Some(1024), Some(524_288), u64::MAX), Some(524_288));
        assert_eq!(raised(Some(1024), Some(524_288), OPEN_MAX), Some(OPEN_MAX));
        assert_eq!(raised(Some(1024), Some(4096), OPEN_MAX), Some(4096));
        assert_eq!(raised(Some(256), None, u64::MAX), Some(OPEN_MAX));
        assert_eq!(raised(Some(65_536), None, u64::MAX), None);
        assert_eq!(raised(None, None, u64::MAX), None);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_hang_up_is_seen_behind_unread_bytes() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (server, _) = listener.accept().await.unwrap();
        send_bytes(&client, b"a last heartbeat", SendMode::Immediate).await.unwrap();
        server.readable().await.unwrap();
        assert!(!has_hung_up(&server));

        tokio::io::AsyncWriteExt::shutdown(&mut client).await.unwrap();
        while !server.ready(tokio::io::Interest::READABLE).await.unwrap().is_read_closed() {
            tokio::task::yield_now().await;
        }

        assert!(has_hung_up(&server));
    }
}
