//! Reads one process's rings.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use leakscan_protocol::{BlockEvent, Event, WorkCounters, futex};
use leakscan_ring::{Producers, RingSetConsumer, Scratch};

use super::image::{EventContext, EventParseError, Image, Request};
use super::work::WorkReading;
use crate::shared_memory::SharedChannel;

/// More empty words than killed writers would leave.
const SUSPICIOUS_BLANKS: u64 = 256;

pub struct RingReader {
    channel: Arc<SharedChannel>,
    consumer: RingSetConsumer,
    /// Nothing more is read until this has been served.
    pub request: Option<Request>,
    rejected: bool,
}

impl RingReader {
    pub fn new(channel: SharedChannel) -> Self {
        Self {
            channel: Arc::new(channel),
            consumer: RingSetConsumer::default(),
            request: None,
            rejected: false,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.channel.bytes()
    }

    /// Applies events up to the next request, and returns how many words that was.
    pub fn drain(
        &mut self,
        image: &mut Image,
        producers: Producers,
        scratch: &mut Scratch,
        context: &mut EventContext,
    ) -> u64 {
        if self.rejected {
            return 0;
        }
        let counts = WorkReading::of(self.work_counters());
        let words =
            if self.request.is_none() { self.apply_events(image, producers, scratch, context) } else { 0 };
        if !self.rejected && self.request.as_ref().is_none_or(Request::holds_work_still) {
            image.work.apply_reading(counts);
        }
        words
    }

    fn apply_events(
        &mut self,
        image: &mut Image,
        producers: Producers,
        scratch: &mut Scratch,
        context: &mut EventContext,
    ) -> u64 {
        image.tallies.now_ns = context.now.time_ns;
        let drained = self.consumer.drain(
            self.channel.rings(),
            producers,
            scratch,
            #[inline(always)]
            |tag, body| {
                if BlockEvent::read(tag, body).is_some_and(|event| image.apply_block(event).is_ok()) {
                    return ControlFlow::Continue(());
                }
                match Event::read(tag, body)
                    .ok_or(EventParseError)
                    .and_then(|event| image.apply_event(event, context))
                {
                    Ok(None) => return ControlFlow::Continue(()),
                    Ok(request) => self.request = request,
                    Err(EventParseError) => self.rejected = true,
                }
                ControlFlow::Break(())
            },
        );
        if self.rejected || drained.is_err() {
            self.reject_events();
        }
        drained.unwrap_or(0)
    }

    /// Stops reading, and has the host stop writing.
    pub fn reject_events(&mut self) {
        self.rejected = true;
        self.channel.header().rejected.store(1, Relaxed);
    }

    #[cfg(any(test, feature = "replay"))]
    pub fn rings(&self) -> leakscan_ring::RingSet<'_> {
        self.channel.rings()
    }

    /// Lets the threads that wait with this ticket, or an earlier one, go on.
    pub fn acknowledge_ticket(&self, ticket: u32) {
        if ticket != 0 {
            // Pairs with the host's acquiring load.
            self.channel.header().acknowledged.fetch_max(ticket, Release);
            futex::wake(&self.channel.header().acknowledged);
        }
    }

    /// Has the host define anew whatever it still uses.
    pub fn start_generation(&self) {
        self.channel.header().generation.fetch_add(1, Relaxed);
    }

    pub fn channel(&self) -> Arc<SharedChannel> {
        self.channel.clone()
    }

    pub fn work_counters(&self) -> &WorkCounters {
        &self.channel.header().work
    }

    /// Why events were lost, if any were.
    pub fn loss_cause(&self) -> Option<&'static str> {
        if self.rejected || self.consumer.blank_words() > SUSPICIOUS_BLANKS {
            Some("its ring was overwritten")
        } else if self.channel.header().abandoned.load(Relaxed) != 0 {
            Some("it gave up on the collector")
        } else {
            None
        }
    }
}
