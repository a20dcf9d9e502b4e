import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { readHardware } from "./hardware.ts";
import { fingerprint } from "./node-info.ts";
import { SystemFiles } from "./system-files.ts";
import { readVitals } from "./vitals.ts";

/** Sample readings, written for these tests in the kernel's formats. */
function machine(readings) {
  const root = scratch();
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

test("GPUs are found without nvidia-smi, and the owner has the last word", async () => {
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
const FLAGS = "sys/devices/platform/soc/soc:firmware/get_throttled";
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
