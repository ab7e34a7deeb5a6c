#!/bin/sh
# Run a port's tests on Debian's kernel in an emulated machine, which has no network and no disk.
#
#     ports/boot.sh PORT EMULATOR [OPTION...]
set -eu

port=$(realpath "$1") project=$(pwd)
shift
name=$(basename "$port") image=$port/image
rm -rf "$image"
mkdir -p "$image"
tar -c -C "$port/root" --exclude=./boot --exclude=./usr/lib/modules --exclude=./usr/include --exclude='*.a' . | tar -x -C "$image"
inside=$image/project/.cache/ports
mkdir -p "$inside/$name" "$image/proc" "$image/dev" "$image/tmp"
cp -r "$project/tests" "$project/pyproject.toml" "$image/project"
cp -r "$port/../tools" "$inside"
cp -r "$port/site" "$port/libraries" "$inside/$name"
printf '#!/bin/sh\nexec python3 "$@"\n' >"$inside/$name/python"
[ -e "$image/bin/sh" ] || ln -s busybox "$image/bin/sh"

cat >"$image/init" <<END
#!/bin/sh
/bin/busybox --install -s /usr/bin
export PATH=/usr/bin HOME=/tmp TESTED_PORTS=$name PYTHONPATH=/project/.cache/ports/$name/site:/project/.cache/ports/tools
mount -t proc proc /proc
mount -t devtmpfs dev /dev
cd /project
python3 -m pytest -q --color=no --tb=short -p no:cacheprovider tests/ports/test_*_on_ports.py ${PYTEST_ADDOPTS:-}
echo "status \$?"
poweroff -f
END
chmod +x "$image/init" "$inside/$name/python"
python3 -m compileall -qq -s "$image" -p / "$image/usr/lib/python3.11" "$image/usr/lib/python3" "$inside" || true
(cd "$image" && find . | cpio --quiet -o -H newc) >"$port/initramfs"

"$@" -m 2G -nographic -nic none -no-reboot -kernel "$port"/root/boot/vmlinuz-* -initrd "$port/initramfs" \
    -append 'console=ttyAMA0 quiet panic=-1' </dev/null | tee "$port/log"
grep -q '^status 0' "$port/log"
