import type { Spec } from "../spec.ts";
import type { EngineDescriptor } from "./descriptor.ts";

/** One file that the task keeps in place. */
export interface ManagedFile {
  /** Where the content comes from. Without it, the file must not exist. */
  File?: { Source: Spec };
  Absent?: true;
  /** An absolute path on the node. */
  To: string;
  Template?: true;
  /** Four octal digits. */
  Mode?: string;
}

export interface FilesParams {
  Files: ManagedFile[];
}

export const FILES: EngineDescriptor<FilesParams> = {
  defaults: { CPU: "10m", Memory: "1MiB" },
  setup: "an upgrade",
  writesHostPaths: true,
  sources: ({ Files }) => Files.flatMap(({ File }) => File?.Source ?? []),
};
