//! The objects of a set of files, kept up to date.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tombolo_api::{Change, Object, ObjectRef};
use tracing::{error, warn};

use crate::{Error, discover};

/// A file's times are coarse, so one this young may change again without its stamp doing so.
const STAMP_GRAIN: Duration = Duration::from_millis(50);

/// The last good objects of every manifest file under some paths.
///
/// As with an API server, a bad edit changes nothing: a file that stops parsing keeps its objects,
/// and an object that turns invalid keeps its last valid form. Where two files hold one object, the
/// later path wins.
pub struct Files {
    roots: Vec<PathBuf>,
    files: BTreeMap<PathBuf, File>,
    /// The last complaint about each root, so that it is logged once.
    complaints: HashMap<PathBuf, Error>,
}

#[derive(Default)]
struct File {
    stamp: Option<Stamp>,
    /// Sorted by their ids.
    objects: Box<[Object]>,
}

/// Changes when a file is written or replaced.
#[derive(PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    identity: Identity,
}

/// The device, the inode and when that last changed.
type Identity = (u64, u64, i64, i64);

impl Files {
    /// Fails if a path does not exist. Reads nothing before the first [`Self::reload`].
    pub fn new(roots: Vec<PathBuf>) -> Result<Self, Error> {
        roots.iter().try_for_each(|root| discover(root).map(drop))?;
        Ok(Self {
            roots,
            files: BTreeMap::new(),
            complaints: HashMap::new(),
        })
    }

    /// Reads the files that have changed, logs what is wrong with them, and returns the difference.
    pub fn reload(&mut self) -> Vec<Change> {
        let present = self.list();
        let mut touched: Vec<ObjectRef> = Vec::new();
        self.files.retain(|path, file| {
            let keep = present.contains(path);
            if !keep {
                touched.extend(file.objects.iter().map(|object| object.id().clone()));
            }
            keep
        });
        for path in present {
            self.files
                .entry(path.clone())
                .or_default()
                .refresh(&path, &mut touched);
        }
        self.resolve(touched)
    }

    /// The manifest files there are now. A root that cannot be listed, as while it is replaced,
    /// keeps those it had.
    fn list(&mut self) -> HashSet<PathBuf> {
        let mut present = HashSet::new();
        for root in &self.roots {
            match discover(root) {
                Ok(files) => {
                    self.complaints.remove(root);
                    present.extend(files);
                }
                Err(problem) => {
                    present.extend(
                        self.files
                            .keys()
                            .filter(|path| path.starts_with(root))
                            .cloned(),
                    );
                    if self
                        .complaints
                        .insert(root.clone(), problem.clone())
                        .as_ref()
                        != Some(&problem)
                    {
                        error!("{problem}; keeping its last good objects");
                    }
                }
            }
        }
        present
    }

    /// Finds the winning copy of each touched object, from whichever side is smaller.
    ///
    /// The changes are sorted. Translation keeps sorted tables, and filling large ones at random
    /// misses the cache.
    fn resolve(&self, touched: Vec<ObjectRef>) -> Vec<Change> {
        let mut winners: BTreeMap<ObjectRef, Option<(&Path, &Object)>> =
            touched.into_iter().map(|id| (id, None)).collect();
        for (path, file) in &self.files {
            let held: Vec<&Object> = if winners.len() < file.objects.len() {
                winners.keys().filter_map(|id| file.get(id)).collect()
            } else {
                file.objects.iter().collect()
            };
            for object in held {
                let loser = winners
                    .get_mut(object.id())
                    .and_then(|winner| winner.replace((path, object)));
                if let Some((earlier, _)) = loser.filter(|(_, other)| *other != object) {
                    warn!(
                        "{} is in both {} and {}; using the latter",
                        object.id(),
                        earlier.display(),
                        path.display()
                    );
                }
            }
        }
        let change = |(id, winner): (ObjectRef, Option<(&Path, &Object)>)| match winner {
            Some((_, object)) => Change::Put(object.clone()),
            None => Change::Delete(id),
        };
        winners.into_iter().map(change).collect()
    }
}

impl File {
    fn get(&self, id: &ObjectRef) -> Option<&Object> {
        self.objects
            .binary_search_by(|object| object.id().cmp(id))
            .ok()
            .map(|at| &self.objects[at])
    }

    fn refresh(&mut self, path: &Path, touched: &mut Vec<ObjectRef>) {
        let Some(stamp) = Stamp::of(path).filter(|stamp| self.stamp.as_ref() != Some(stamp)) else {
            return;
        };
        if let Some(age) = stamp
            .modified
            .and_then(|time| time.elapsed().ok())
            .filter(|age| *age < STAMP_GRAIN)
        {
            // This also lets a writer that has just truncated the file finish.
            std::thread::sleep(STAMP_GRAIN - age);
        }
        self.stamp = Stamp::of(path);

        let mut objects = BTreeMap::new();
        let read = crate::open(path).and_then(|input| {
            crate::objects(path, input, |object, source| {
                let previous = self.get(object.id());
                let mut keep = previous.filter(|previous| **previous == object);
                if let Object::Invalid(invalid) = &object {
                    keep = previous.filter(|previous| !matches!(previous, Object::Invalid(_)));
                    let outcome = if keep.is_some() {
                        "keeping its last valid form"
                    } else {
                        "not serving it"
                    };
                    for problem in &invalid.errors {
                        error!(
                            "{}:{}: {}: {problem}; {outcome}",
                            path.display(),
                            source.line_of(&problem.field),
                            object.id()
                        );
                    }
                }
                if let Some(twin) =
                    objects.insert(object.id().clone(), keep.cloned().unwrap_or(object))
                {
                    warn!(
                        "{}:{}: {} is declared again; using this one",
                        path.display(),
                        source.line_of(""),
                        twin.id()
                    );
                }
            })
        });
        if let Err(problem) = read {
            error!("{problem}; keeping the file's last good objects");
            return;
        }
        let changed = objects
            .values()
            .filter(|object| self.get(object.id()) != Some(object));
        let gone = self
            .objects
            .iter()
            .filter(|object| !objects.contains_key(object.id()));
        touched.extend(changed.chain(gone).map(|object| object.id().clone()));
        self.objects = objects.into_values().collect();
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let identity = (
            metadata.dev(),
            metadata.ino(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        );
        Some(Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            identity,
        })
    }
}
