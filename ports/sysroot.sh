#!/bin/sh
# Unpack Debian packages, with all that they depend on, into a folder. It needs no root, runs none of
# their scripts, and leaves this machine's own apt state alone.
#
#     ports/sysroot.sh FOLDER ARCHITECTURE SUITE PACKAGE...
set -eu

root=$(realpath -m "$1") architecture=$2 suite=$3
shift 3
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial" "$state/none"
touch "$state/status"

# DEBIAN_MIRROR, or where this machine's apt gets Debian's main archive.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -1)}
: "${mirror:?this is not Debian, or apt-get update has not run: set DEBIAN_MIRROR}"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"

apt() {
    apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3 \
        -o Acquire::GzipIndexes=false -o Debug::NoLocking=true "$@"
}
apt --error-on=any update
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
