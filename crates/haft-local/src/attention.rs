//! Attention over the keys and values that a layer has cached.
//!
//! candle's matrix products run on another pool of threads than its quantised ones, and need a
//! mask and several copies. Here both halves of attention are one loop that compiles to vectors.

use candle_core::utils::barrier_pool;
use parking_lot::Mutex;

const LANES: usize = 32;

type Lanes = [f32; LANES];

/// One layer's keys and values.
pub struct Cache {
    head_size: usize,
    heads: Vec<Head>,
}

#[derive(Clone)]
struct Head {
    /// For each block of `LANES` positions, each dimension across them.
    keys: Vec<Lanes>,
    /// For each block of `LANES` dimensions, each position across them.
    values: Vec<Vec<Lanes>>,
}

impl Cache {
    pub fn new(heads: usize, head_size: usize) -> Self {
        let head = Head { keys: Vec::new(), values: vec![Vec::new(); head_size.div_ceil(LANES)] };
        Self { head_size, heads: vec![head; heads] }
    }

    /// Replaces all from the position `start`. Both lists go by position, and then by head.
    pub fn write(&mut self, start: usize, keys: &[f32], values: &[f32]) {
        let size = self.head_size;
        let heads = self.heads.len();
        for (index, (key, value)) in keys.chunks(size).zip(values.chunks(size)).enumerate() {
            self.heads[index % heads].write(start + index / heads, key, value);
        }
    }

    /// For each of `query_heads` queries at each position from `start`, its mix of the values up
    /// to that position. Neighbouring query heads share a cached head.
    pub fn attend(
        &self,
        start: usize,
        queries: &[f32],
        query_heads: usize,
        scale: f32,
    ) -> Vec<f32> {
        let size = self.head_size;
        let mut mixed = vec![0.0; queries.len()];
        let outputs: Vec<_> = mixed.chunks_mut(size).map(Mutex::new).collect();
        let positions = outputs.len() / query_heads;
        // A head at a time, so that its keys stay in the processor's cache.
        barrier_pool().execute_chunked(outputs.len(), |tasks| {
            let mut weights = Vec::new();
            for task in tasks {
                let head = task / positions;
                let position = task % positions;
                let index = position * query_heads + head;
                let query = &queries[index * size..][..size];
                let head = &self.heads[head * self.heads.len() / query_heads];
                let total = head.weigh(query, start + position + 1, scale, &mut weights);
                for (output, values) in outputs[index].lock().chunks_mut(LANES).zip(&head.values) {
                    let mix = weighted_sum(&weights, values).map(|sum| sum / total);
                    output.copy_from_slice(&mix[..output.len()]);
                }
            }
        });
        mixed
    }
}

impl Head {
    fn write(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let block = position / LANES * key.len();
        self.keys.resize(block + key.len(), [0.0; LANES]);
        for (lanes, number) in self.keys[block..].iter_mut().zip(key) {
            lanes[position % LANES] = *number;
        }
        for (values, part) in self.values.iter_mut().zip(value.chunks(LANES)) {
            let mut lanes = [0.0; LANES];
            lanes[..part.len()].copy_from_slice(part);
            values.truncate(position);
            values.push(lanes);
        }
    }

    /// A query's weights for the first `length` positions. Returns their total, by which
    /// a softmax divides them.
    fn weigh(&self, query: &[f32], length: usize, scale: f32, weights: &mut Vec<f32>) -> f32 {
        weights.clear();
        for block in self.keys.chunks(query.len()).take(length.div_ceil(LANES)) {
            weights.extend(weighted_sum(query, block));
        }
        weights.truncate(length);
        let mut top = f32::NEG_INFINITY;
        for &weight in weights.iter() {
            // Quicker than `max`, which cares for NaN.
            top = if weight > top { weight } else { top };
        }
        let mut total = 0.0;
        for weight in weights.iter_mut() {
            *weight = ((*weight - top) * scale).exp();
            total += *weight;
        }
        total
    }
}

fn weighted_sum(weights: &[f32], rows: &[Lanes]) -> Lanes {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (weight, row) in weights.iter().zip(rows) {
                for (sum, number) in sums.iter_mut().zip(row) {
                    *sum += weight * number;
                }
            }
            sums
        },
    )
}
