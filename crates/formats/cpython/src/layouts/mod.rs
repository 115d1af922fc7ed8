//! The generated layouts.

mod v3_10;
mod v3_11;
mod v3_12;
mod v3_13;
mod v3_13t;
mod v3_14;
mod v3_14t;
mod v3_15;
mod v3_6;
mod v3_7;
mod v3_8;
mod v3_9;

pub(crate) static ALL: [crate::Layout; 12] = [
    v3_6::LAYOUT,
    v3_7::LAYOUT,
    v3_8::LAYOUT,
    v3_9::LAYOUT,
    v3_10::LAYOUT,
    v3_11::LAYOUT,
    v3_12::LAYOUT,
    v3_13::LAYOUT,
    v3_13t::LAYOUT,
    v3_14::LAYOUT,
    v3_14t::LAYOUT,
    v3_15::LAYOUT,
];
