//! How much memory this process may use, and how much it does.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

static GROUP: LazyLock<Option<Group>> = LazyLock::new(|| {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    Group::limiting(&memberships, Path::new("/sys/fs/cgroup"))
});

/// The control group whose memory limit binds the process.
#[derive(Debug, PartialEq)]
struct Group {
    limit: usize,
    directory: PathBuf,
}

/// The container's limit, or the machine's memory if that is less.
pub fn limit() -> usize {
    let machine = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |info| info.ram_total());
    let machine = usize::try_from(machine).unwrap_or(usize::MAX);
    GROUP
        .as_ref()
        .map_or(machine, |group| group.limit.min(machine))
}

/// What the kernel cannot take back: the heap, and the socket buffers that a container is charged.
pub fn in_use() -> usize {
    let heap_kib = read_number(Path::new("/proc/self/status"), "RssAnon:");
    let sockets = GROUP
        .as_ref()
        .and_then(|group| read_number(&group.directory.join("memory.stat"), "sock"));
    heap_kib.unwrap_or(0) * 1024 + sockets.unwrap_or(0)
}

impl Group {
    /// `memberships` has the form of `/proc/self/cgroup`. A container may see its own group at the
    /// top of `mount`, whatever the path says, so every ancestor is tried.
    fn limiting(memberships: &str, mount: &Path) -> Option<Self> {
        let mut limiting = Vec::new();
        for line in memberships.lines() {
            let (top, file, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (mount.to_owned(), "memory.max", path),
                [_, "memory", path] => (mount.join("memory"), "memory.limit_in_bytes", path),
                _ => continue,
            };
            for ancestor in Path::new(path.trim_start_matches('/')).ancestors() {
                let directory = top.join(ancestor);
                let text = fs::read_to_string(directory.join(file)).unwrap_or_default();
                if let Ok(limit) = text.trim().parse() {
                    limiting.push(Self { limit, directory });
                }
            }
        }
        limiting.into_iter().min_by_key(|group| group.limit)
    }
}

fn read_number(file: &Path, name: &str) -> Option<usize> {
    let text = fs::read_to_string(file).ok()?;
    let mut words = text.split_ascii_whitespace();
    words.find(|word| *word == name)?;
    words.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_of(memberships: &str, files: &[(&str, &str)]) -> Option<usize> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Group::limiting(memberships, mount.path()).map(|group| group.limit)
    }

    #[test]
    fn the_limit_is_the_lowest_of_the_group_and_its_ancestors() {
        assert_eq!(limit_of("0::/\n", &[("memory.max", "4096\n")]), Some(4096));
        assert_eq!(limit_of("0::/\n", &[("memory.max", "max\n")]), None);
        let nested = [
            ("pod/memory.max", "1024\n"),
            ("pod/app/memory.max", "2048\n"),
        ];
        assert_eq!(limit_of("0::/pod/app\n", &nested), Some(1024));
    }

    #[test]
    fn a_version_1_container_has_its_limit_at_the_top() {
        let memberships = "5:cpu,cpuacct:/pod/app\n4:memory:/pod/app\n0::/\n";
        assert_eq!(
            limit_of(memberships, &[("memory/memory.limit_in_bytes", "4096\n")]),
            Some(4096)
        );
    }

    #[test]
    fn memory_that_is_written_counts_as_in_use() {
        let held = std::hint::black_box(vec![1_u8; 64 << 20]);
        assert!((held.len()..limit()).contains(&in_use()));
    }
}
