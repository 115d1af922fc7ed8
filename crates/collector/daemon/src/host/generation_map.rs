//! A map that drops the entries which were not defined again during the last generation.

use std::hash::Hash;

use foldhash::HashMap;

pub struct GenerationMap<K, V> {
    /// Each with whether this generation has defined it.
    entries: HashMap<K, (V, bool)>,
    added: usize,
}

impl<K, V> Default for GenerationMap<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), added: 0 }
    }
}

impl<K: Eq + Hash, V> GenerationMap<K, V> {
    /// A key always stands for the same value, so `make` is called only for a new one.
    pub fn define(&mut self, key: K, make: impl FnOnce() -> V) {
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.added += 1;
            (make(), true)
        });
        entry.1 = true;
    }

    #[inline(always)]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// How many keys were new in this generation.
    pub fn added_count(&self) -> usize {
        self.added
    }

    /// What the next generation would forget.
    pub fn stale_values(&self) -> impl Iterator<Item = &V> {
        self.entries.values().filter(|(_, is_current)| !is_current).map(|(value, _)| value)
    }

    /// Starts a generation. `keep` may save what it would forget.
    pub fn next_generation(&mut self, mut keep: impl FnMut(&V) -> bool) {
        self.entries.retain(|_, (value, is_current)| std::mem::take(is_current) || keep(value));
        self.added = 0;
    }
}
