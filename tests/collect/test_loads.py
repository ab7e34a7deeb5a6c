import random

from crashguard.collect.fault.loads import aarch64_loads, x86_loads


def test_x86_loads_go_back_to_the_last_call():
    # mov rbx, [rdi]; call; mov rax, [r12+0x10]; mov r9, [rbp-0x200]; mov rax, rbx; mov rdx, [rip+0]
    code = bytes.fromhex("488b1f e810000000 498b442410 4c8b8d00feffff 488bc3 488b1500000000")
    assert list(x86_loads(code)) == [("r9", "rbp", -0x200), ("rax", "r12", 0x10)]


def test_aarch64_loads_go_back_to_the_last_call():
    # ldr x0, [x1]; bl; ldr x2, [x19, #16]; ldr w3, [x2]
    code = bytes.fromhex("200040f9 04000094 620a40f9 430040b9")
    assert list(aarch64_loads(code)) == [("x2", "x19", 16)]


def test_any_bytes_give_only_registers():
    generator = random.Random(13)
    for _ in range(2000):
        code = bytes(generator.choices(b"\x48\x4d\x8b\x24\x84\xe8\x40\xf9\0", k=generator.randrange(20)))
        assert all(to[0] == base[0] in "rx" for to, base, _ in (*x86_loads(code), *aarch64_loads(code)))
