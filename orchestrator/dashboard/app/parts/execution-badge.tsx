import type { JSX } from "preact";
import type { ExecutionView } from "../../../../core/api/replies/index.ts";
import { Badge } from "./badge.tsx";

/** While its node is disconnected, an execution's state is only the last that was known. */
export function ExecutionBadge({ of: { ComputeState } }: { of: ExecutionView }): JSX.Element {
  return <Badge state={ComputeState.Details?.NodeOffline ? "Offline" : ComputeState.Name} />;
}
