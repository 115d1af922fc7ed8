//! One process's stacks as its shim defined them. They become nodes of the trace only when memory
//! of theirs outlives a slice or is part of a peak,
//! which for most of them is never.

use leakscan_protocol::{MemoryKind, StackId};
use leakscan_trace::{NodeId, Site, SiteId, Thread};

use super::frames::Frames;
use super::generation_map::GenerationMap;
use super::waiters::{Origin, Waiters};
use crate::interner::Interner;
use crate::live_set::{Tallies, TallyId};
use crate::system::identity::ProcessIdentity;

/// The new definitions that end a generation. They take more words than two rings hold, so no event
/// of the generation before is still on its way.
const GENERATION_DEFINITIONS: usize = 100_000;
/// Ending one visits every live block, so it also takes a definition for this many of them. That many blocks
/// take about as much memory as a definition.
const BLOCKS_PER_DEFINITION: usize = 16;

pub struct StackDefinition {
    pub memory: MemoryKind,
    pub native: StackId,
    pub python: StackId,
    pub origin: Origin,
    pub thread: Box<str>,
}

/// A definition, and what it became in the trace once that was needed.
struct Entry {
    definition: StackDefinition,
    node: Option<Option<NodeId>>,
    /// Its usual site and its `touched_later` one.
    sites: [Option<SiteId>; 2],
}

pub struct Stacks {
    pub frames: Frames,
    pub waiters: Waiters,
    tallies: GenerationMap<StackId, (TallyId, MemoryKind)>,
    /// By tally.
    entries: Vec<Entry>,
}

impl Stacks {
    pub fn new(identity: &ProcessIdentity, tallies: &mut Tallies) -> Self {
        let mut stacks = Self {
            frames: Frames::new(identity),
            waiters: Waiters::default(),
            tallies: GenerationMap::default(),
            entries: Vec::new(),
        };
        let none = StackId::NONE;
        let nowhere = StackDefinition {
            memory: MemoryKind::Heap,
            native: none,
            python: none,
            origin: Origin::default(),
            thread: "".into(),
        };
        stacks.define_stack(none, nowhere, tallies);
        stacks
    }

    pub fn define_stack(&mut self, id: StackId, definition: StackDefinition, tallies: &mut Tallies) {
        self.tallies.define(id, || {
            let (tally, memory) = (tallies.add(definition.memory), definition.memory);
            let entry = Entry { definition, node: None, sites: [None; 2] };
            match self.entries.get_mut(tally.0 as usize) {
                Some(recycled) => *recycled = entry,
                None => self.entries.push(entry),
            }
            (tally, memory)
        });
    }

    pub fn is_generation_over(&self, live_blocks: usize) -> bool {
        self.frames.added_count() + self.tallies.added_count()
            >= GENERATION_DEFINITIONS.max(live_blocks / BLOCKS_PER_DEFINITION)
    }

    /// Forgets what the host has not used in this generation, but for the stacks `in_use` by live memory.
    pub fn start_generation(
        &mut self,
        in_use: impl Iterator<Item = TallyId>,
        tallies: &mut Tallies,
        interner: &mut Interner,
    ) {
        let mut is_used = vec![false; self.entries.len()];
        for tally in in_use.chain([TallyId::default()]) {
            // A region that came with a fork names a tally of the parent's.
            is_used.get_mut(tally.0 as usize).into_iter().for_each(|used| *used = true);
        }
        // Threads name their creators for as long as they run, and the rare kinds are few.
        let keep = |(tally, memory): &(TallyId, MemoryKind)| {
            let is_common = matches!(memory, MemoryKind::Heap | MemoryKind::Python | MemoryKind::Mapping);
            !is_common || is_used[tally.0 as usize]
        };
        let (mut kept, mut forgotten): (Vec<_>, Vec<_>) =
            self.tallies.stale_values().copied().partition(keep);
        kept.retain(|(tally, _)| self.entries[tally.0 as usize].node.is_none());
        kept.sort_unstable_by_key(|(tally, _)| tally.0);
        kept.into_iter().for_each(|(tally, _)| _ = self.node_of(tally, interner));
        // Stacks that are defined one after another are alike, and so get neighbouring tallies.
        forgotten.sort_unstable_by_key(|(tally, _)| std::cmp::Reverse(tally.0));
        forgotten.into_iter().for_each(|(tally, _)| tallies.recycle(tally));
        self.tallies.next_generation(keep);
        self.frames.next_generation();
        self.waiters.next_generation();
    }

    #[inline]
    pub fn tally_of(&self, id: StackId) -> Option<(TallyId, MemoryKind)> {
        self.tallies.get(&id).copied()
    }

    pub fn site_of(&mut self, tally: TallyId, touched_later: bool, interner: &mut Interner) -> SiteId {
        let (index, which) = (tally.0 as usize, usize::from(touched_later));
        let Entry { definition, sites, .. } = &self.entries[index];
        if let Some(site) = sites[which] {
            return site;
        }
        let (memory, name) = (definition.memory, definition.thread.to_string());
        let Origin { creator, waiter } = definition.origin;
        let creator =
            Some(creator).filter(|creator| *creator != StackId::NONE).and_then(|id| self.tally_of(id));
        let thread = creator.map(|(creator, _)| Thread { name, started_by: self.node_of(creator, interner) });
        let stack = self.node_of(tally, interner);
        let site = interner.intern_site(Site { stack, memory, touched_later, thread }, waiter);
        self.entries[index].sites[which] = Some(site);
        site
    }

    /// The site of a stack that has one already, unless its memory is threads' stacks.
    pub fn owned_site(&self, tally: TallyId) -> Option<SiteId> {
        let Entry { definition, sites: [site, _], .. } = self.entries.get(tally.0 as usize)?;
        site.filter(|_| definition.memory != MemoryKind::ThreadStack)
    }

    pub fn is_thread_stack(&self, tally: TallyId) -> bool {
        self.entries
            .get(tally.0 as usize)
            .is_some_and(|entry| entry.definition.memory == MemoryKind::ThreadStack)
    }

    fn node_of(&mut self, tally: TallyId, interner: &mut Interner) -> Option<NodeId> {
        let Entry { definition, node, .. } = &self.entries[tally.0 as usize];
        if let Some(known) = node {
            return *known;
        }
        let node = self.frames.intern_stack(definition.native, definition.python, interner);
        self.entries[tally.0 as usize].node = Some(node);
        node
    }
}
