"""Stands in for Firecracker's jailer and Firecracker: boots the jail's files with QEMU, and plays the vsock proxy.

It writes what it was given to seen.json, beside the program that --exec-file names.
"""
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path


def copy(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)


own, forwarded = sys.argv[1:sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1:]
options = dict(zip(own[::2], own[1::2]))
program = Path(options["--exec-file"])
os.chdir(Path(options["--chroot-base-dir"], program.name, options["--id"], "root"))
config = json.loads(Path(forwarded[forwarded.index("--config-file") + 1]).read_text())
seen = {"options": options, "forwarded": forwarded, "config": config, "cgroups": Path("/proc/self/cgroup").read_text(),
        "files": {name: [os.stat(name).st_uid, os.stat(name).st_mode & 0o777] for name in os.listdir()}}

time.sleep(0.05)
listener = socket.socket(socket.AF_UNIX)
listener.bind(config["vsock"]["uds_path"])
listener.listen()

port, guest = socket.socketpair()
boot = config["boot-source"]
assert boot["boot_args"].endswith(" -- vsock")
argv = ["/usr/bin/qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-machine", "microvm,acpi=on",
        "-accel", "tcg", "-m", str(config["machine-config"]["mem_size_mib"]), "-serial", "file:/dev/stderr",
        "-kernel", boot["kernel_image_path"], "-initrd", boot["initrd_path"],
        "-append", boot["boot_args"].replace("-- vsock", "no_timer_check tsc=reliable tsc_early_khz=2500000 -- port"),
        "-chardev", f"socket,id=link,fd={guest.fileno()}", "-device", "virtio-serial-device,max_ports=2",
        "-device", "virtserialport,chardev=link"]
for drive in config["drives"]:
    argv += ["-drive", f"id={drive['drive_id']},if=none,format=raw,file.locking=off,file={drive['path_on_host']},"
                       f"readonly={'on' if drive['is_read_only'] else 'off'}", "-device", f"virtio-blk-device,drive={drive['drive_id']}"]
with subprocess.Popen(argv, pass_fds=[guest.fileno()]):
    guest.close()
    # While the guest is not listening yet, Firecracker closes the connection.
    while True:
        link = listener.accept()[0]
        assert link.recv(100) == b"CONNECT 5000\n"
        if select.select([port], [], [], 0.1)[0]:
            break
        link.close()
    (program.parent / "seen.json").write_text(json.dumps(dict(seen, booted=time.time())))
    link.sendall(b"OK 1073741824\n")
    threading.Thread(target=copy, args=(link, port), daemon=True).start()
    copy(port, link)
