//! Ways in which Rust ends a process.

#[no_mangle]
pub extern "C" fn pick(index: usize) -> u32 {
    std::hint::black_box(vec![1, 2, 3])[index]
}

#[no_mangle]
pub extern "C" fn pick_carefully(index: usize) -> u32 {
    std::panic::catch_unwind(|| std::hint::black_box(vec![1, 2, 3])[index]).unwrap_or(0)
}

#[no_mangle]
pub extern "C" fn reserve(size: usize) -> usize {
    std::hint::black_box(Vec::<u8>::with_capacity(size)).capacity()
}
