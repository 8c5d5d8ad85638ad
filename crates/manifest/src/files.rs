//! The objects of a set of files, kept up to date.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use tombolo_api::{Change, Object, ObjectRef};
use tracing::{error, warn};

use crate::{Error, discover};

/// A file's times are coarse, so one this young may change again without its stamp doing so.
const STAMP_GRAIN: Duration = Duration::from_millis(50);

/// How long a file must stay missing or empty before its objects go. Editors and git remove a file to
/// save it, and a shell empties it before the command that fills it has even started.
const EMPTY_GRACE: Duration = Duration::from_secs(3);
/// The same for a file that has lost only some objects while being written in place.
const PARTIAL_GRACE: Duration = Duration::from_millis(500);
/// How often one reload looks again at files that keep changing.
const MAX_PASSES: usize = 10;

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
    /// What the file holds now, if that may be a save in progress, and when to believe it.
    pending: Option<(Box<[Object]>, Instant)>,
    /// Why it could not be opened, so that this is logged once.
    complaint: Option<Error>,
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
        self.reload_at(Instant::now())
    }

    /// As [`Self::reload`], at a time that the caller gives.
    pub fn reload_at(&mut self, now: Instant) -> Vec<Change> {
        let mut touched = Vec::new();
        // A ConfigMap volume swaps all its files at once, perhaps halfway through a pass. Only a pass
        // that finds nothing new shows that all were read from one version.
        for _ in 0..MAX_PASSES {
            if !self.pass(now, &mut touched) {
                break;
            }
        }
        self.resolve(touched)
    }

    /// Returns whether any file was new to us.
    fn pass(&mut self, now: Instant, touched: &mut Vec<ObjectRef>) -> bool {
        let present = self.list();
        for path in &present {
            self.files.entry(path.clone()).or_default();
        }
        let mut has_read = false;
        self.files.retain(|path, file| {
            let is_present = present.contains(path);
            if is_present {
                has_read |= file.refresh(path, now, touched);
            } else if file.stamp.take().is_some() || file.pending.is_none() {
                file.pending = Some((Box::default(), now + EMPTY_GRACE));
            }
            if let Some((objects, _)) = file.pending.take_if(|(_, due)| *due <= now) {
                file.replace(objects, touched);
            }
            is_present || !file.objects.is_empty()
        });
        has_read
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

    /// Returns whether the file was read.
    fn refresh(&mut self, path: &Path, now: Instant, touched: &mut Vec<ObjectRef>) -> bool {
        let Some(stamp) = Stamp::of(path).filter(|stamp| self.stamp.as_ref() != Some(stamp)) else {
            return false;
        };
        if let Some(age) = stamp.modified.and_then(|time| time.elapsed().ok())
            && age < STAMP_GRAIN
        {
            std::thread::sleep(STAMP_GRAIN - age);
        }
        let stamp = Stamp::of(path);
        let input = match crate::open(path) {
            Ok(input) => input,
            // The stamp stays as it was, so that the next reload tries again.
            Err(error) => {
                if self.complaint.as_ref() != Some(&error) {
                    error!("{error}; keeping the file's last good objects");
                }
                self.complaint = Some(error);
                return false;
            }
        };
        let inode = |stamp: &Option<Stamp>| stamp.as_ref().map(|it| (it.identity.0, it.identity.1));
        let is_in_place = self.pending.take().is_some() || inode(&self.stamp) == inode(&stamp);
        self.stamp = stamp;
        self.complaint = None;
        match self.parse(path, input) {
            Ok(objects) if objects.is_empty() => self.pending = Some((objects, now + EMPTY_GRACE)),
            Ok(objects) if is_in_place && self.lost_in(&objects).next().is_some() => {
                self.pending = Some((objects, now + PARTIAL_GRACE));
            }
            Ok(objects) => self.replace(objects, touched),
            Err(error) => error!("{error}; keeping the file's last good objects"),
        }
        true
    }

    /// The objects, sorted. Where one is invalid, its last valid form stands in for it.
    fn parse(&self, path: &Path, input: std::fs::File) -> Result<Box<[Object]>, Error> {
        let mut objects = BTreeMap::new();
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
            if let Some(twin) = objects.insert(object.id().clone(), keep.cloned().unwrap_or(object))
            {
                warn!(
                    "{}:{}: {} is declared again; using this one",
                    path.display(),
                    source.line_of(""),
                    twin.id()
                );
            }
        })?;
        Ok(objects.into_values().collect())
    }

    fn replace(&mut self, objects: Box<[Object]>, touched: &mut Vec<ObjectRef>) {
        let changed = objects
            .iter()
            .filter(|object| self.get(object.id()) != Some(object));
        touched.extend(
            changed
                .chain(self.lost_in(&objects))
                .map(|object| object.id().clone()),
        );
        self.objects = objects;
    }

    fn lost_in<'a>(&'a self, new: &'a [Object]) -> impl Iterator<Item = &'a Object> {
        let is_lost = |old: &&Object| {
            new.binary_search_by(|object| object.id().cmp(old.id()))
                .is_err()
        };
        self.objects.iter().filter(is_lost)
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
