import type { ColumnType, NodeTable } from "../../../../core/model/task/engines/sql.ts";
import type { NodeTableRows } from "../runner-protocol.ts";

type Fact = string | number | boolean | null | undefined;
type Columns<Item> = Record<string, [type: ColumnType, read: (item: Item) => Fact]>;

const READERS: Record<NodeTable, (labels: Record<string, string>) => Promise<NodeTableRows>> = {
  node_labels: async (labels) =>
    tableOf(Object.entries(labels), {
      key: ["text", ([key]) => key],
      value: ["text", ([, value]) => value],
    }),
  node_disks: async () =>
    tableOf(await (await import("systeminformation/fs-size")).fsSize(), {
      mount: ["text", (disk) => disk.mount],
      device: ["text", (disk) => disk.fs],
      type: ["text", (disk) => disk.type],
      size_bytes: ["number", (disk) => disk.size],
      used_bytes: ["number", (disk) => disk.used],
      free_bytes: ["number", (disk) => disk.available],
      used_percent: ["number", (disk) => disk.use],
      writable: ["number", (disk) => disk.rw],
    }),
  node_interfaces: async () =>
    tableOf(await (await import("systeminformation/network-interfaces")).networkInterfaces(), {
      name: ["text", (link) => link.iface],
      type: ["text", (link) => link.type],
      state: ["text", (link) => link.operstate],
      mac: ["text", (link) => link.mac],
      ip4: ["text", (link) => link.ip4],
      ip6: ["text", (link) => link.ip6],
      mtu: ["number", (link) => link.mtu],
      speed_mbps: ["number", (link) => link.speed],
      is_default: ["number", (link) => link.default],
      is_internal: ["number", (link) => link.internal],
    }),
  node_usb: async () =>
    tableOf(await (await import("systeminformation/usb")).usb(), {
      bus: ["number", (device) => device.bus],
      device: ["text", (device) => device.deviceId],
      id: ["text", (device) => device.id],
      name: ["text", (device) => device.name],
      type: ["text", (device) => device.type],
      vendor: ["text", (device) => device.vendor],
      manufacturer: ["text", (device) => device.manufacturer],
      serial: ["text", (device) => device.serialNumber],
    }),
};

/** Reads one of a query's built-in tables. Returns `undefined` if there is none of that name. */
export function readNodeTable(
  name: string,
  labels: Record<string, string>,
): Promise<NodeTableRows> | undefined {
  return Object.hasOwn(READERS, name) ? READERS[name as NodeTable](labels) : undefined;
}

function tableOf<Item>(items: Item[], columns: Columns<Item>): NodeTableRows {
  const cellOf = (type: ColumnType, fact: Fact): string | number | null => {
    if (fact === null || fact === undefined) return null;
    return type === "text" ? String(fact) : Number(fact);
  };
  return {
    columns: Object.fromEntries(Object.entries(columns).map(([name, [type]]) => [name, type])),
    rows: items.map((item) =>
      Object.values(columns).map(([type, read]) => cellOf(type, read(item))),
    ),
  };
}
