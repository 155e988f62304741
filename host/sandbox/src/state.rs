//! One call's side of the store.

use std::sync::Arc;

use davit_api::World;
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::memory::Budget;
use crate::output::Output;
use crate::wasi::Wasi;
use crate::{Call, Guest};

pub struct State {
    pub guest: Guest,
    pub call: Call,
    pub world: Arc<dyn World>,
    pub output: Output,
    pub memory: Budget,
    pub wasi: Option<Box<Wasi>>,
    /// What the call's queries would take to remember, since the host keeps them for its wake-ups.
    pub query_bytes: usize,
}

impl State {
    pub fn new(guest: Guest, call: Call, world: Arc<dyn World>) -> Self {
        let memory = Budget::new(guest.limits().memory);
        let mut output = Output::default();
        output.state.clone_from(&call.last.state);
        Self { guest, call, world, output, memory, wasi: None, query_bytes: 0 }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.call)));
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}
