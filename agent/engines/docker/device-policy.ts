import { realpath } from "node:fs/promises";
import { resolve } from "node:path";
import { RunError } from "../../../core/base/failure.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import type { Refusal } from "../../../core/model/execution.ts";
import { demandOf, type Task } from "../../../core/model/task/task.ts";
import { contains } from "../../../core/platform/files.ts";
import { type CustomResources, devicesOfResource } from "../../fingerprint/custom-resources.ts";
import { findDevice, type HostDevice } from "../../fingerprint/host-device.ts";

/** Each `--allow-device` lets containers use a device, a directory, or with `*` a prefix. */
export class DevicePolicy {
  readonly #grants: readonly string[];
  readonly #resources: CustomResources | undefined;

  constructor(grants: readonly string[], resources?: CustomResources) {
    this.#resources = resources;
    this.#grants = grants.map((grant) => resolve(grant));
  }

  async check(path: string): Promise<HostDevice | Refusal> {
    const device = await findDevice(path);
    // A task that named a counted device would share it with the task that holds it.
    for (const name of this.#resources?.keys() ?? []) {
      const counted = await devicesOfResource(this.#resources, name);
      if (counted?.some(({ realPath }) => realPath === device?.realPath))
        return {
          reason: `gives out ${path} only as the resource ${name} (ask for it in Resources.Custom)`,
          temporary: false,
        };
    }
    // A grant may be the by-id link of a device that the job names by its number, or the reverse.
    const linked = await Promise.all(
      this.#grants.map((grant) => realpath(grant).catch(() => grant)),
    );
    const isGranted = [...this.#grants, ...linked].some((grant) =>
      [path, device?.realPath ?? path].some((name) =>
        grant.endsWith("*") ? name.startsWith(grant.slice(0, -1)) : contains(grant, name),
      ),
    );
    if (isGranted) return device ?? { reason: `has no device at ${path}`, temporary: true };
    return {
      reason: `does not allow the device ${path} (its agent needs --allow-device ${path})`,
      temporary: false,
    };
  }

  /** For each of the task's custom resources that has paths, the devices that are plugged in. */
  async candidatesFor(task: Task): Promise<Candidates[]> {
    const all: Candidates[] = [];
    for (const [name, count] of Object.entries(demandOf(task).Custom ?? {})) {
      const devices = await devicesOfResource(this.#resources, name);
      if (devices) all.push({ name, count, devices });
    }
    return all;
  }
}

/** The devices of one custom resource, of which a task needs `count`. */
export interface Candidates {
  name: string;
  count: number;
  devices: HostDevice[];
}

/** @throws if too few of the candidates are free. */
export function takeDevices(candidates: Candidates[], taken: HostDevice[]): HostDevice[] {
  const chosen: HostDevice[] = [];
  for (const { name, count, devices } of candidates) {
    const used = new Set([...taken, ...chosen].map(({ realPath }) => realPath));
    const free = devices.filter(({ realPath }) => !used.has(realPath));
    if (free.length < count) {
      const message = `The task needs ${count} ${name}, and the node has ${free.length} free and plugged in`;
      throw new RunError("DeviceLost", message, "Check the device's cable and its power.");
    }
    chosen.push(...free.slice(0, count));
  }
  return chosen;
}

/** Tells a task which devices it was given, such as `DUNLIN_RESOURCE_TPU=/dev/apex_1`. */
export function resourceVariables(devices: HostDevice[]): Record<string, string> {
  const byResource = groupBy(devices, ({ resource }) => resource);
  return Object.fromEntries(
    [...byResource].flatMap(([resource, own]) => {
      if (resource === undefined) return [];
      const name = `DUNLIN_RESOURCE_${resource.toUpperCase().replaceAll("-", "_")}`;
      return [[name, own.map(({ path }) => path).join(",")]];
    }),
  );
}
