import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { readHardware } from "./hardware.ts";
import { fingerprint } from "./node-info.ts";
import { SystemFiles } from "./system-files.ts";
import { readVitals } from "./vitals.ts";

/** Sample readings, written for these tests in the kernel's formats. */
function machine(readings, root = scratch()) {
  for (const [path, text] of Object.entries(readings)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return new SystemFiles(root);
}

const infoOf = async (readings, caps = {}, labels = {}) =>
  (await fingerprint(machine(readings), scratch(), async () => ({ labels }), caps))();
const concernsOf = async (readings, limits = {}) =>
  (await readVitals(machine(readings), scratch(), limits)).concerns;

test("a Pi's board, camera and serial port become labels, and its codecs do not", async () => {
  const { labels, devices } = await infoOf({
    "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
    "sys/class/video4linux/video0/name": "USB Camera\n",
    "sys/class/video4linux/video1/name": "USB Camera\n",
    "sys/class/video4linux/video1/index": "1\n",
    "sys/class/video4linux/video10/name": "bcm2835-codec-decode\n",
    "sys/class/tty/ttyUSB0/dev": "",
    "sys/class/tty/ttyS0/dev": "",
    "sys/class/drm/renderD128/dev": "",
  });
  expect(labels).toMatchObject({
    Board: "raspberry-pi-4-model-b",
    Cameras: "1",
    "Serial-Ports": "1",
  });
  expect(labels).not.toHaveProperty("GPU");
  expect(devices).toMatchObject({ cameras: ["/dev/video0"], serialPorts: ["/dev/ttyUSB0"] });
});

test("GPUs are found without nvidia-smi, and the operator's limit applies", async () => {
  const jetson = await infoOf({
    "proc/device-tree/compatible": "nvidia,p3768-0000\0nvidia,tegra234\0",
  });
  expect([jetson.labels.GPU, jetson.capacity.GPU]).toEqual(["nvidia", 1]);

  const pc = {
    "proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t NVIDIA T400\nIRQ: 1\n",
  };
  ["0x10de", "0x1002", "0x8086"].forEach((vendor, n) => {
    pc[`sys/class/drm/renderD${128 + n}/device/vendor`] = `${vendor}\n`;
  });
  const { devices, capacity, labels } = await infoOf(pc, { gpus: 1 }, { GPU: "mine" });
  expect([devices.gpus, capacity.GPU, labels.GPU]).toEqual([
    ["NVIDIA T400", "AMD", "Intel"],
    1,
    "mine",
  ]);
});

test("systeminformation adds each GPU's model and memory", async () => {
  // These stand in for the programs of a machine with GPUs, and print their formats.
  const programs = scratch();
  const outputs = {
    lspci: [
      "02:00.0 3D controller: NVIDIA Corporation TU104GL [Tesla T4] (rev a1)",
      "\tRegion 1: Memory at 440000000 (64-bit, prefetchable) [size=256M]",
      "",
      "03:00.0 VGA compatible controller: Advanced Micro Devices, Inc. [AMD/ATI] Navi 21 (rev c3)",
      "\tRegion 0: Memory at d0000000 (64-bit, prefetchable) [size=256M]",
    ],
    "nvidia-smi": [
      "550.1, 0x12A210DE, Tesla T4, 00000000:02:00.0, 0, 15360, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0",
    ],
  };
  for (const [name, lines] of Object.entries(outputs))
    writeFileSync(join(programs, name), `#!/bin/sh\ncat <<E\n${lines.join("\n")}\nE\n`, {
      mode: 0o755,
    });
  const root = scratch();
  machine(
    {
      "proc/driver/nvidia/gpus/0000:02:00.0/information": "Model: \t Tesla T4\n",
      "sys/class/drm/renderD129/device/vendor": "0x1002\n",
      "sys/class/drm/renderD129/device/uevent": "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:03:00.0\n",
      "sys/class/drm/renderD129/device/mem_info_vram_total": `${2 ** 34}\n`,
    },
    root,
  );
  // systeminformation keeps the PATH that it was loaded with, so it needs a process of its own.
  const built = new URL("../../dist/agent/fingerprint/", import.meta.url);
  const script = `
    const { readDevices } = await import("${built}devices.js");
    const { SystemFiles } = await import("${built}system-files.js");
    console.log(JSON.stringify(await readDevices(new SystemFiles(process.argv[1]))));`;
  const env = { PATH: `${programs}:${process.env.PATH}` };
  const printed = execFileSync(process.execPath, ["--input-type=module", "-e", script, root], {
    env,
  });
  expect(JSON.parse(printed).gpuDetails).toEqual([
    {
      index: 0,
      name: "NVIDIA Tesla T4",
      vendor: "NVIDIA",
      memoryBytes: 15 * 2 ** 30,
      pciAddress: "0000:02:00.0",
    },
    {
      index: 1,
      name: "AMD Navi 21",
      vendor: "AMD",
      memoryBytes: 2 ** 34,
      pciAddress: "0000:03:00.0",
    },
  ]);
});

test.for([
  {
    "proc/self/cgroup": "0::/system.slice/dunlin.service\n",
    "sys/fs/cgroup/system.slice/memory.max": "100000000\n",
    "sys/fs/cgroup/system.slice/cpu.max": "max 100000\n",
    "sys/fs/cgroup/system.slice/dunlin.service/memory.max": "max\n",
    "sys/fs/cgroup/system.slice/dunlin.service/cpu.max": "50000 100000\n",
  },
  {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "100000000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
  },
])("the limits of cgroup layout %# bound the capacity", async (readings) => {
  expect((await infoOf(readings)).capacity).toMatchObject({ CPU: 0.4, Memory: 80_000_000 });
});

const ZONE = "sys/class/thermal/thermal_zone0";
const FLAGS = "sys/bus/platform/drivers/raspberrypi-firmware/soc:firmware/get_throttled";
const zoneAt = (temp) => ({
  [`${ZONE}/temp`]: temp,
  [`${ZONE}/trip_point_0_type`]: "critical",
  [`${ZONE}/trip_point_0_temp`]: "90000",
});
const battery = (status, scope = "System") =>
  Object.fromEntries(
    Object.entries({ type: "Battery", capacity: "9", status, scope }).map(([name, text]) => [
      `sys/class/power_supply/BAT0/${name}`,
      text,
    ]),
  );

test.for([
  [{}, undefined],
  [zoneAt("79900"), undefined],
  [zoneAt("80000"), ["is too hot (80 °C or more)"]],
  [{ [FLAGS]: "50000\n" }, undefined],
  [{ [FLAGS]: "50005\n" }, ["is undervolted"]],
  [{ [FLAGS]: "20002\n" }, ["is being throttled"]],
  [{ [FLAGS]: "80008\n" }, undefined],
  [{ [FLAGS]: "4\n" }, ["is being throttled"]],
  [
    { "sys/class/hwmon/hwmon1/name": "rpi_volt", "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1" },
    ["is undervolted"],
  ],
  [battery("Discharging"), ["has less than 15% battery"]],
  [battery("Charging"), undefined],
  [battery("Discharging", "Device"), undefined],
])("readings %# give their concerns", async ([readings, concerns]) => {
  expect(await concernsOf(readings)).toEqual(concerns);
});

test.for([
  ["Pi 3, Pi 4 and their Compute Modules", "soc/soc:firmware"],
  ["Pi 5 and Compute Module 5", "soc@107c000000/soc@107c000000:firmware"],
  ["a tree with the firmware at its root", "firmware:rpi-firmware"],
])("the throttle flag is found on %s", async ([, path]) => {
  const root = scratch();
  const driver = "sys/bus/platform/drivers/raspberrypi-firmware";
  const readings = {
    [`sys/devices/platform/${path}/get_throttled`]: "60006\n",
    [`${driver}/uevent`]: "",
  };
  const files = machine(readings, root);
  symlinkSync(`../../../../devices/platform/${path}`, join(root, driver, basename(path)));
  expect((await readVitals(files, root, {})).concerns).toEqual(["is being throttled"]);
});

/** Trips are written like `passive:85`, with `:cpufreq` if that cooling device is bound to one. */
function zone(number, type, celsius, trips = "") {
  const path = `sys/class/thermal/thermal_zone${number}`;
  const readings = { [`${path}/type`]: type, [`${path}/temp`]: String(celsius * 1000) };
  for (const [n, trip] of (trips.match(/\S+/g) ?? []).entries()) {
    const [kind, tripC, cooler] = trip.split(":");
    readings[`${path}/trip_point_${n}_type`] = kind;
    readings[`${path}/trip_point_${n}_temp`] = String(tripC * 1000);
    if (!cooler) continue;
    readings[`${path}/cdev${n}/type`] = cooler;
    readings[`${path}/cdev${n}_trip_point`] = String(n);
  }
  return readings;
}
const PI_5 = { "proc/device-tree/compatible": "raspberrypi,5-model-b\0brcm,bcm2712\0" };

test.for([
  [
    "a Pi 5",
    80,
    (at) => ({ ...PI_5, ...zone(0, "cpu-thermal", at, "critical:110 active:50:pwm-fan") }),
  ],
  [
    "a Pi in a container, which hides the device tree",
    80,
    (at) => ({ [FLAGS]: "0", ...zone(0, "cpu-thermal", at, "critical:110") }),
  ],
  [
    "a board whose kernel slows the CPU",
    85,
    (at) => zone(0, "soc-thermal", at, "passive:75 passive:85:cpufreq-cpu0 critical:115"),
  ],
  [
    "a board that warns of a hot surface",
    94.5,
    (at) =>
      zone(
        0,
        "cpu-thermal",
        at,
        "passive:70:hot-surface-alert passive:99:cpufreq-cpu0 critical:104.5",
      ),
  ],
  [
    "a board whose first zone is not the CPU's",
    80,
    (at) => ({
      ...zone(0, "battery", 30, "critical:60"),
      ...zone(1, "cpu_thermal", at, "passive:80:thermal-cpufreq-0 critical:120"),
    }),
  ],
  [
    "a board with a zone for each cluster",
    85,
    (at) => ({
      ...zone(0, "package-thermal", 50, "critical:115"),
      ...zone(1, "bigcore0-thermal", at, "passive:85:cpufreq-cpu4 critical:115"),
    }),
  ],
  [
    "a PC whose ACPI zone stands still",
    95,
    (at) => ({
      ...zone(0, "acpitz", 27.8, "critical:105"),
      ...zone(1, "x86_pkg_temp", at, "passive:0 passive:-274"),
    }),
  ],
  ["a PC with only an ACPI zone", 90, (at) => zone(0, "acpitz", at, "critical:120 hot:90")],
])("%s is too hot from %s °C", async ([, limitC, readingsAt]) => {
  expect(await concernsOf(readingsAt(limitC - 0.1))).toBeUndefined();
  expect(await readVitals(machine(readingsAt(limitC)), scratch(), {})).toMatchObject({
    temperatureC: limitC,
    concerns: [`is too hot (${limitC} °C or more)`],
  });
});

test("the owner's temperature limit replaces the hardware's", async () => {
  expect(await concernsOf(zoneAt("61000"), { temperatureMaxC: 60 })).toEqual([
    "is too hot (60 °C or more)",
  ]);
});

test("the system is named by its os-release, and without one by asking it", async () => {
  const root = scratch();
  const hardware = () => readHardware(new SystemFiles(root), root);
  expect((await hardware()).os).toMatch(/\w/);
  mkdirSync(join(root, "etc"));
  writeFileSync(
    join(root, "etc/os-release"),
    'PRETTY_NAME="x"\nNAME="Raspbian GNU/Linux"\nVERSION_ID="12"\n',
  );
  expect(await hardware()).toMatchObject({
    os: "Raspbian GNU/Linux 12",
    cpu: expect.stringMatching(/\w/),
  });
});
