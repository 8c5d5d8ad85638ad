//! The file descriptors that traffic may take. The rest are kept for probes, watches and files.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::Memory;

/// One holder may have this many times as many as are still free. Alone it can take three quarters,
/// and whoever has few can always get another while any is left.
const GREED: usize = 3;
/// What Linux keeps for a socket, without its buffers.
const KERNEL_BYTES: usize = 4 * 1024;

pub struct Descriptors {
    capacity: usize,
    free: AtomicUsize,
    /// What the sockets read into.
    memory: Arc<Memory>,
}

/// Counts the descriptors that one upstream has.
#[derive(Clone, Default)]
pub struct Holder(Arc<AtomicUsize>);

/// The right to one open socket.
pub struct Descriptor {
    all: Arc<Descriptors>,
    holder: Option<Holder>,
}

impl Descriptors {
    pub fn new(capacity: usize, memory: Arc<Memory>) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            free: AtomicUsize::new(capacity),
            memory,
        })
    }

    /// What the open sockets cost in the kernel. A container is charged for it, but its own figure
    /// for kernel memory also has caches, which the kernel can take back.
    pub fn kernel_bytes(&self) -> usize {
        (self.capacity - self.free.load(Relaxed)) * KERNEL_BYTES
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn take(self: &Arc<Self>) -> Option<Descriptor> {
        self.free
            .try_update(Relaxed, Relaxed, |free| free.checked_sub(1))
            .ok()?;
        Some(Descriptor {
            all: self.clone(),
            holder: None,
        })
    }

    /// Refuses a holder that has its share, so that one hung Service cannot starve the others.
    pub fn take_for(self: &Arc<Self>, holder: &Holder) -> Option<Descriptor> {
        if holder.0.load(Relaxed) >= self.free.load(Relaxed).saturating_mul(GREED) {
            return None;
        }
        let mut descriptor = self.take()?;
        holder.0.fetch_add(1, Relaxed);
        descriptor.holder = Some(holder.clone());
        Some(descriptor)
    }
}

impl Descriptor {
    pub(super) fn memory(&self) -> &Memory {
        self.all.memory()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.all.free.fetch_add(1, Relaxed);
        if let Some(holder) = &self.holder {
            holder.0.fetch_sub(1, Relaxed);
        }
    }
}
