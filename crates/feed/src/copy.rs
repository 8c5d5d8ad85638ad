//! A subscriber's copy of the stream since its last fresh start, from which it serves after a restart.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{TMPFS_MAGIC, statfs};

use crate::Decoder;
use crate::decoder::Read;

/// The changes may grow as large as the whole Model, and this much more.
const SLACK_BYTES: u64 = 1 << 20;

pub struct Copy {
    path: PathBuf,
    /// Unset until a fresh start, and after a failure.
    file: Option<BufWriter<File>>,
    /// Whether the file is a new one, which takes the place of the old at its first commit.
    is_draft: bool,
    bytes: u64,
    whole_bytes: u64,
}

impl Copy {
    /// Reads what an earlier process has left into `decoder`. The copy holds keys, so it is refused on a disk.
    pub fn open(path: &Path, decoder: &mut Decoder) -> io::Result<Self> {
        let folder = path
            .parent()
            .filter(|it| !it.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        if statfs(folder)?.filesystem_type() != TMPFS_MAGIC {
            return Err(io::Error::other(
                "it holds keys, so its folder must be in memory, as a tmpfs is",
            ));
        }
        if let Ok(file) = File::open(path) {
            let mut file = BufReader::new(file);
            // Whatever follows the last commit counts for nothing, as on a broken connection.
            while let Ok(bytes @ [_, ..]) = file.fill_buf()
                && decoder.read(bytes).is_ok()
            {
                let length = bytes.len();
                file.consume(length);
            }
        }
        Ok(Self {
            path: path.to_owned(),
            file: None,
            is_draft: false,
            bytes: 0,
            whole_bytes: 0,
        })
    }

    /// Whether it is missing or has grown so long that the subscriber should ask for the whole Model.
    pub fn wants_fresh_start(&self) -> bool {
        self.file.is_none() || self.is_overgrown()
    }

    pub fn is_overgrown(&self) -> bool {
        self.file.is_some() && !self.is_draft && self.bytes > 2 * self.whole_bytes + SLACK_BYTES
    }

    pub(crate) fn append(&mut self, line: &[u8], read: &Read) {
        if let Err(error) = self.write(line, read) {
            tracing::warn!(path = %self.path.display(), %error, "cannot keep a copy of the feed, so a restart would need a controller");
            self.file = None;
            // A restart must not go back to an older Model.
            fs::remove_file(&self.path).ok();
            fs::remove_file(self.draft_path()).ok();
        }
    }

    fn write(&mut self, line: &[u8], read: &Read) -> io::Result<()> {
        if let Read::Start = read {
            self.file = None;
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(self.draft_path())?;
            self.file = Some(BufWriter::new(file));
            self.is_draft = true;
            self.bytes = 0;
        }
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        file.write_all(line)?;
        self.bytes += line.len() as u64;
        if let Read::Commit = read {
            file.flush()?;
            if std::mem::take(&mut self.is_draft) {
                fs::rename(self.draft_path(), &self.path)?;
                self.whole_bytes = self.bytes;
            }
        }
        Ok(())
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_extension("new")
    }
}
