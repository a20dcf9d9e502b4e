import type { Counts } from "../../core/model/resources.ts";
import { findDevice, type HostDevice } from "./host-device.ts";

/** By name, what the node's owner offers with `--resource`: a count, or the path of each device. */
export type CustomResources = ReadonlyMap<string, number | readonly string[]>;

/** The resource's devices that are plugged in, or nothing if it names no paths. */
export async function devicesOfResource(
  resources: CustomResources | undefined,
  resource: string,
): Promise<HostDevice[] | undefined> {
  const paths = resources?.get(resource);
  if (typeof paths !== "object") return undefined;
  const found = (await Promise.all(paths.map(findDevice))).flatMap((device) => device ?? []);
  // Two paths may be links to one device, which must not be given to two tasks.
  return found
    .filter((device, at) => found.findIndex(({ realPath }) => realPath === device.realPath) === at)
    .map((device) => ({ ...device, resource }));
}

/** How much of each resource the node has now. An unplugged device does not count. */
export async function countResources(resources: CustomResources): Promise<Counts> {
  const counts: [string, number][] = [];
  for (const [name, offered] of resources)
    counts.push([name, (await devicesOfResource(resources, name))?.length ?? Number(offered)]);
  return Object.fromEntries(counts);
}
