# shellcheck shell=sh
# Sourced with $kind (deb or deb-src), $architecture and $suite set. It defines `apt`, which works in the
# temporary folder $state: it needs no root, and leaves this machine's own apt state alone.

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial" "$state/none"
touch "$state/status"

# DEBIAN_MIRROR, or where this machine's apt gets Debian's main archive.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -1)}
: "${mirror:?this is not Debian, or apt-get update has not run: set DEBIAN_MIRROR}"
echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"

apt() {
    apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
        -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3 \
        -o Acquire::GzipIndexes=false -o Debug::NoLocking=true "$@"
}
apt --error-on=any update
