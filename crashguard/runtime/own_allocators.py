"""Libraries whose blocks do not come from malloc, so that the guarded heap never sees them."""

# By a part of the library's path.
OWN_ALLOCATORS = {
    "/libarrow.so": "Arrow's buffers are guarded only with ARROW_DEFAULT_MEMORY_POOL=system.",
    "/_polars_runtime.": "Polars has an allocator of its own, whose blocks are not guarded.",
    "/polars.abi3.": "Polars has an allocator of its own, whose blocks are not guarded.",
    "duckdb.cpython": "DuckDB has an allocator of its own, whose blocks are not guarded.",
    "/libjemalloc": "Blocks that come straight from jemalloc, as its C++ operators' do, are not guarded.",
    "/libtcmalloc": "Blocks that come straight from tcmalloc, as its C++ operators' do, are not guarded.",
    "/libmimalloc": "Blocks that come straight from mimalloc, as its C++ operators' do, are not guarded.",
    "/libtbbmalloc": "Blocks that come straight from TBB's allocator are not guarded.",
}
