//! A guest's cores, which its running tasks share equally.

use smallvec::SmallVec;

pub struct Cores<E> {
    /// It may be a fraction, under a quota.
    count: f64,
    as_of: f64,
    /// The core-seconds that each task still needs.
    tasks: SmallVec<(f64, E), 4>,
}

impl<E> Cores<E> {
    pub fn new(count: f64) -> Self {
        Self { count, as_of: 0.0, tasks: SmallVec::new() }
    }

    /// A task has one thread.
    fn speed(&self) -> f64 {
        (self.count / self.tasks.len() as f64).min(1.0)
    }

    fn work_until(&mut self, time: f64) {
        let done = (time - self.as_of).max(0.0) * self.speed();
        self.tasks.iter_mut().for_each(|(left, _)| *left = (*left - done).max(0.0));
        self.as_of = self.as_of.max(time);
    }

    pub fn add(&mut self, at: f64, core_seconds: f64, event: E) {
        self.work_until(at);
        let place = self.tasks.partition_point(|(left, _)| *left <= core_seconds);
        self.tasks.insert(place, (core_seconds, event));
    }

    /// When the next task ends, unless another starts before.
    pub fn next_end(&self) -> Option<f64> {
        self.tasks.first().map(|(left, _)| self.as_of + left / self.speed())
    }

    /// The task that ends at this time, if one still does.
    pub fn end(&mut self, at: f64) -> Option<E> {
        (self.next_end() == Some(at)).then(|| {
            self.work_until(at);
            self.tasks.remove(0).1
        })
    }
}
