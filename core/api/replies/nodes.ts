import * as z from "zod";
import { NETWORK_REACHES } from "../../model/net/network.ts";
import { TAINT_EFFECTS } from "../../model/taints.ts";
import { ENDINGS } from "../disconnections.ts";
import { listingOf, nextToken, Resources, texts, textsByKey, time } from "./common.ts";
import { ExecutionView } from "./executions.ts";

const cpuAndMemory = Resources.pick({ CPU: true, Memory: true });

const gpu = z.object({
  Index: z.int(),
  Name: z.string(),
  Vendor: z.string().describe("NVIDIA, AMD/ATI or Intel"),
  Memory: z.number().describe("In MiB, or 0 if it is unknown or shared with the system"),
  PCIAddress: z.string(),
});

export const NodeStateView = z.object({
  Info: z.object({
    NodeID: z.string(),
    NodeType: z.literal("Compute"),
    Labels: textsByKey,
    BacalhauVersion: z.object({
      GitVersion: z.string(),
      GOOS: z.string().optional(),
      GOARCH: z.string().optional(),
    }),
    Platform: z.string().optional().describe("Which bundles it can run"),
    Settings: z
      .record(z.string(), texts)
      .optional()
      .describe("The settings that upgrades have set"),
    Notices: texts.optional().describe("What the agent had to skip in order to start"),
    Hardware: z.object({
      CPU: z.string(),
      Cores: z.number(),
      Memory: z.number(),
      Disk: z.number(),
      OS: z.string(),
    }),
    Devices: z.object({
      Board: z.string(),
      Serial: z.string().optional(),
      GPUs: texts,
      Cameras: texts,
      SerialPorts: texts,
    }),
    ComputeNodeInfo: z.object({
      ExecutionEngines: texts,
      Wasm: z
        .object({ Runtime: z.string(), Version: z.string(), Features: texts })
        .optional()
        .describe("What runs its Wasm tasks. Absent if its agent is too old to say"),
      Publishers: texts,
      StorageSources: texts,
      AllowedPaths: texts,
      AllowedNetwork: z.enum(NETWORK_REACHES),
      Caveats: texts.describe("What it can't do or enforce, each with its fix"),
      MaxCapacity: Resources.extend({ GPUs: z.array(gpu).optional() }),
      MaxJobRequirements: Resources.describe("The most that one execution may reserve"),
      QueueUsedCapacity: Resources.describe("What the enqueued executions ask for"),
      QueueCapacity: Resources.describe("The same, under the name that Bacalhau's clients read"),
      AvailableCapacity: Resources,
      Pool: z.string(),
      MaxExecutions: z.int().describe("How many tasks the node runs at once"),
      MinJobRequirements: cpuAndMemory
        .optional()
        .describe("The node declines smaller batch and service tasks"),
      Address: z.string().optional().describe("Where other members of a gang reach it"),
      RunningExecutions: z.int().describe("The executions that have started and not ended"),
      EnqueuedExecutions: z
        .int()
        .describe(
          "The work that is offered to the node, or waits for it alone, and has not started",
        ),
    }),
  }),
  KeyID: z.string().describe("Identifies the device. Its name may pass to another"),
  Membership: z.enum(["PENDING", "APPROVED", "REJECTED"]),
  Origin: z.string().optional().describe("How the node joined"),
  Taints: textsByKey,
  TaintEffects: z.record(z.string(), z.enum(TAINT_EFFECTS)).describe("The effect of each taint"),
  Scheduling: z.enum(["Open", "Cordoned", "Draining", "Drained"]),
  DrainDeadline: time.optional().describe("When a drain stops the work that is left"),
  Connection: z.enum(["CONNECTED", "DISCONNECTED"]).describe("The same as ConnectionState.Status"),
  ConnectionState: z.object({
    Status: z.enum(["CONNECTED", "DISCONNECTED"]),
    LastHeartbeat: time.optional(),
    ConnectedSince: time.optional(),
    DisconnectedSince: time
      .optional()
      .describe(
        "Absent if it has never connected, or if a crash of the orchestrator lost the time",
      ),
  }),
  LastDisconnection: z
    .object({
      How: z.enum(ENDINGS),
      Message: z.string(),
      At: time.optional(),
      BackAt: time.optional(),
      Restarted: z.boolean().optional().describe("Whether the agent restarted meanwhile"),
      Rebooted: z.boolean().optional().describe("Whether the device rebooted meanwhile, if known"),
    })
    .optional(),
  Incompatible: z.string().optional().describe("Why the agent's protocol is incompatible"),
  Vitals: z
    .object({
      Load: z.number(),
      TemperatureC: z.number().optional(),
      BatteryPercent: z.number().optional(),
      ClockSkewMs: z.number().optional(),
      Concerns: texts.describe("Empty when it is healthy"),
      Outside: cpuAndMemory.optional().describe("What other programs use"),
      TrafficBytes: z.number().optional(),
      BudgetBytes: z.number().optional(),
    })
    .optional(),
});
export type NodeStateView = z.infer<typeof NodeStateView>;

export const NodeReply = z.object({ Node: NodeStateView });
export type NodeReply = z.infer<typeof NodeReply>;

export const NodeListing = z.object({ Nodes: z.array(NodeStateView), NextToken: nextToken });
export type NodeListing = z.infer<typeof NodeListing>;

export const NodeChangeReply = z.object({
  Success: z.literal(true),
  Warnings: texts,
  SecretsToRotate: texts.optional().describe("After revoke and replace"),
});
export type NodeChangeReply = z.infer<typeof NodeChangeReply>;

export const NodeGlance = z.object({
  NodeID: z.string(),
  State: z
    .enum(["Pending", "Rejected", "Offline", "Unhealthy", "Cordoned", "Busy", "Idle"])
    .describe("The first of these states that applies"),
  Executions: z.int(),
  Load: z.number().optional(),
  TemperatureC: z.number().optional(),
  Concern: z.string().optional(),
});
export type NodeGlance = z.infer<typeof NodeGlance>;

export const FleetReply = z.object({
  Total: z.int().describe("The number of nodes before filtering"),
  Items: z.array(NodeGlance),
});
export type FleetReply = z.infer<typeof FleetReply>;

export const VitalsReply = z.object({
  Items: z.array(z.object({ Time: time, Load: z.number(), TemperatureC: z.number().optional() })),
});
export type VitalsReply = z.infer<typeof VitalsReply>;

export const NodeExecution = ExecutionView.extend({ JobName: z.string() });
export type NodeExecution = z.infer<typeof NodeExecution>;

export const NodeExecutionListing = listingOf(NodeExecution).extend({
  Unlisted: z.int().describe("How many live executions of other namespaces are left out"),
});
export type NodeExecutionListing = z.infer<typeof NodeExecutionListing>;

export const NodeLogReply = z.object({
  Lines: texts.describe("Each line is JSON, unless it was truncated"),
  Next: z.string().describe("Pass it as after"),
});
export type NodeLogReply = z.infer<typeof NodeLogReply>;

export const CheckUpReply = z.object({
  Items: z.array(
    z.object({
      Check: z.string(),
      Status: z.enum(["ok", "skipped", "warning", "problem"]),
      Message: z.string(),
      Fix: z.string().optional(),
    }),
  ),
});
export type CheckUpReply = z.infer<typeof CheckUpReply>;

export const NodeFile = z.object({
  Name: z.string(),
  Path: z.string(),
  Type: z.enum(["file", "directory", "link", "other"]),
  Size: z.number().describe("In bytes, for a file"),
  Mode: z.string().describe("The permissions, such as 0644"),
  ModifiedAt: z.string().optional(),
});
export type NodeFile = z.infer<typeof NodeFile>;

export const FileListing = z.object({
  IsDirectory: z.boolean().describe("If false, the path is that of the only item"),
  IsWritable: z.boolean().describe("Whether the node allows writing to the path"),
  Items: z.array(NodeFile),
  NextToken: z.string(),
});
export type FileListing = z.infer<typeof FileListing>;

export const FileWriteReply = z.object({ Path: z.string() });
export type FileWriteReply = z.infer<typeof FileWriteReply>;

export const ForwardReply = z.object({
  NodeID: z.string(),
  Address: z.string().describe("What the node would connect to"),
});
export type ForwardReply = z.infer<typeof ForwardReply>;
