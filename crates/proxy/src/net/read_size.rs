//! How much to read at once from a stream whose bodies may be small or large.

const MAX: usize = 256 * 1024;

/// Grows while reads fill their buffer, and shrinks when they do not.
#[derive(Clone, Copy)]
pub struct ReadSize(usize);

impl ReadSize {
    pub const MIN: usize = 8 * 1024;

    pub fn next(self) -> usize {
        self.0
    }

    /// Takes the length of the last read.
    pub fn learn(&mut self, length: usize) {
        self.0 = if length >= self.0 {
            MAX
        } else {
            (2 * length).clamp(Self::MIN, MAX)
        };
    }

    /// Holds for the next read.
    pub fn limit(&mut self, bytes: usize) {
        self.0 = self.0.min(bytes).max(Self::MIN);
    }
}

impl Default for ReadSize {
    fn default() -> Self {
        Self(Self::MIN)
    }
}
