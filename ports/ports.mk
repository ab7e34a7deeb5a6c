# Run the crash cases on other CPUs and C libraries. docs/platforms.md says what each port shows.
#
# A port is a folder in $(PORTS) with `root`, the files of that system, and the scripts `python`, `cc` and
# `c++`. The rules at the end build crashguard and the cases' libraries with those.

PORTS = $(abspath .cache/ports)
PORT_SOURCES = setup.py $(C_FILES) $(shell find crashguard -name '*.py')
DEBIAN_PYTHON = python3 libpython3-dev python3-cffi libstdc++6 libc6-dbg

.PHONY: test-arm smoke-arm
.SECONDARY:

test-arm: port-aarch64 port-armv7

smoke-arm: setup $(PORTS)/aarch64/.built $(PORTS)/armv7/.built
	TESTED_PORTS='aarch64 armv7' $(PYTHON) -m pytest -q -n auto tests/ports/test_cases_on_ports.py -k smoke

port-%: setup $(PORTS)/%/.built
	TESTED_PORTS=$* $(PYTHON) -m pytest -q tests/ports

# $(call script,NAME,COMMAND)
script = printf '\#!/bin/sh\nexec %s "$$@"\n' '$2' >$(@D)/$1 && chmod +x $(@D)/$1

# $(call emulated,DEBIAN ARCHITECTURE,SUITE,TRIPLET,EMULATOR)
define emulated
	ports/sysroot.sh $(@D)/root $1 $2 $(DEBIAN_PYTHON)
	$(call script,python,$4 -L $(@D)/root $(@D)/root/usr/bin/python3)
	$(call script,cc,$3-gcc -idirafter $(@D)/root/usr/include)
	$(call script,c++,$3-g++)
	@touch $@
endef

# QEMU's own way of signing pointers is much faster than the architected one.
$(PORTS)/aarch64/.ready: COMMA = ,
$(PORTS)/aarch64/.ready:
	$(call emulated,arm64,bookworm,aarch64-linux-gnu,qemu-aarch64 -cpu max$(COMMA)pauth-impdef=on)

$(PORTS)/armv7/.ready:
	$(call emulated,armhf,bookworm,arm-linux-gnueabihf,qemu-arm -cpu cortex-a15)

$(PORTS)/tools/.ready: | $(PYTHON)
	$(PIP) install --upgrade --target $(@D) 'setuptools>=77' pyelftools
	@touch $@

# The port's own Python runs setup.py, so the choice of CPU is tested too.
$(PORTS)/%/.built: $(PORTS)/%/.ready $(PORTS)/tools/.ready $(PORT_SOURCES)
	PYTHONPATH=$(PORTS)/tools CC=$(@D)/cc LDSHARED='$(@D)/cc -shared' CFLAGS='-g -Wall -Wextra -Werror' \
		$(@D)/python setup.py --quiet egg_info --egg-base $(@D) build --build-temp $(@D)/objects --build-lib $(@D)/site
	@touch $@
