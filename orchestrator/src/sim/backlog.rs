//! The maps that have not started, and which of them YARN gives a worker that has a free slot.

use super::hdfs::Piece;

#[derive(Default)]
pub struct Backlog {
    /// Those that are taken are absent.
    pieces: Vec<Option<Piece>>,
    /// For each worker, and for any. The best comes last.
    preferred: Vec<Vec<u32>>,
    rest: Vec<u32>,
    unfinished: usize,
}

impl Backlog {
    /// `rank` is how much a worker prefers the piece at a position, if it does. Less is better.
    pub fn new(
        pieces: Vec<Piece>,
        workers: usize,
        rank: impl Fn(usize, usize, &Piece) -> Option<u8>,
    ) -> Self {
        let preferred = |worker| {
            let ranks = pieces.iter().enumerate().map(|(at, it)| Some((rank(worker, at, it)?, at)));
            let mut ranks: Vec<_> = ranks.flatten().collect();
            ranks.sort_unstable();
            ranks.into_iter().rev().map(|(_, at)| at as u32).collect()
        };
        Self {
            preferred: (0..workers).map(preferred).collect(),
            rest: (0..pieces.len() as u32).rev().collect(),
            unfinished: pieces.len(),
            pieces: pieces.into_iter().map(Some).collect(),
        }
    }

    /// Any worker takes the next.
    pub fn in_order(pieces: Vec<Piece>, workers: usize) -> Self {
        Self::new(pieces, workers, |_, _, _| None)
    }

    pub fn take(&mut self, worker: usize) -> Option<Piece> {
        std::iter::from_fn(|| self.preferred[worker].pop().or_else(|| self.rest.pop()))
            .find_map(|at| self.pieces[at as usize].take())
    }

    pub fn finish_one(&mut self) {
        self.unfinished -= 1;
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }

    pub fn has_finished(&self, share: f64) -> bool {
        (self.pieces.len() - self.unfinished) as f64 >= share * self.pieces.len() as f64
    }
}
