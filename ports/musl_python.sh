#!/bin/sh
# Build CPython and cffi against musl, from Debian's sources. It takes some minutes.
#
#     ports/musl_python.sh FOLDER
set -eu

root=$(realpath -m "$1") architecture=$(dpkg --print-architecture) suite=bookworm kind=deb-src
. "$(dirname "$0")/debian.sh"
cd "$state"
apt source --download-only zlib libffi python3.11 python-cffi
for archive in *.orig.tar.*z *.orig.tar.bz2; do
    [ ! -f "$archive" ] || { mkdir "${archive%%_*}" && tar -xf "$archive" -C "${archive%%_*}" --strip-components=1; }
done

rm -rf "$root"
# Alpine's compiler asks for the index of the unwind tables; musl-gcc does not.
export CC='musl-gcc -Wl,--eh-frame-hdr' CFLAGS='-O1 -fPIC' CPPFLAGS="-I$root/include" LDFLAGS="-L$root/lib" PKG_CONFIG_LIBDIR="$root/lib/pkgconfig"
build() (
    cd "$1"
    shift
    { ./configure --prefix="$root" "$@" && make -j"$(nproc)" && make install; } >log 2>&1 || { tail -30 log; exit 1; }
)
build zlib --static
build libffi --disable-shared --disable-docs --disable-exec-static-tramp --disable-multi-os-directory
# musl-gcc names glibc's triplet, and setup.py would add glibc's folders.
sed -i 's/$CC --print-multiarch/true/' python3.11/configure
sed -i 's/^\( *\)self.add_multiarch_paths()/\1pass/' python3.11/setup.py
build python3.11 --without-ensurepip --disable-test-modules --without-static-libpython OPT=-DNDEBUG

packages=$root/lib/python3.11/site-packages
$CC $CFLAGS $CPPFLAGS -shared -DFFI_BUILDING=1 -DUSE__THREAD -DHAVE_SYNC_SYNCHRONIZE -I"$root/include/python3.11" \
    -o "$packages/_cffi_backend.so" python-cffi/c/_cffi_backend.c $LDFLAGS -lffi
cp -r python-cffi/cffi "$packages"
