#!/bin/sh
# Unpack Debian packages, with all that they depend on, into a folder. None of their scripts is run.
#
#     ports/sysroot.sh FOLDER ARCHITECTURE SUITE PACKAGE...
set -eu

root=$(realpath -m "$1") architecture=$2 suite=$3 kind=deb
shift 3
. "$(dirname "$0")/debian.sh"
apt install --yes --download-only --no-install-recommends "$@"

rm -rf "$root"
for folder in bin lib lib64 sbin; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
done
for package in "$state"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink --no-same-owner \
        --exclude=./usr/share/doc --exclude=./usr/share/man --exclude=./usr/share/locale
done

# An absolute link would lead out of the folder.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfn "$(realpath -ms --relative-to="$(dirname "$link")" "$root$(readlink "$link")")" "$link"
done
