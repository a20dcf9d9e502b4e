import { type FailureCode, mentionsFullDisk, RunError } from "../../../core/base/failure.ts";
import { UntrustedCertificate } from "../../../core/remote/refusals.ts";
import type { DockerRefusal } from "./api.ts";

/**
 * Usually only the message gives the cause, and Docker's two image stores, runc, crun and Podman
 * each word it differently. The first matching pattern wins. A status counts only if none matches.
 */
interface Reason {
  pattern: RegExp;
  statuses?: number[];
  code: FailureCode;
  hint: string;
}

export const CHECK_REGISTRY = "Check the registry, and the link to it.";

const PULL_REASONS: Reason[] = [
  {
    pattern: /toomanyrequests|too many requests|rate limit/i,
    code: "TransferFailed",
    hint: "The registry limits pulls. Run `docker login` as the agent's user, or use a mirror.",
  },
  {
    pattern:
      /unauthorized|forbidden|(?<!permission )denied|no basic auth|authentication required|auth token: invalid/i,
    statuses: [401, 403],
    code: "AccessDenied",
    hint: "Check its name, or run `docker login` as the agent's user.",
  },
  {
    pattern: /no matching manifest|no match for platform|no image found|cannot be used on/i,
    code: "InputMissing",
    hint: "Build the image for Linux on this architecture too.",
  },
  {
    pattern: /manifest.* unknown|name unknown|not found/i,
    statuses: [404],
    code: "NotFound",
    hint: "Check its name and its tag.",
  },
  {
    pattern: /HTTP response to HTTPS client/i,
    code: "RequestRefused",
    hint: "Give the registry TLS, or list it as insecure on the node.",
  },
  {
    pattern: /schema 1|unsupported media ?type|encountered remote|invalid reference format/i,
    statuses: [400],
    code: "InvalidImage",
    hint: "Check that it names a container image, in a format that the node's Docker reads.",
  },
];

const START_REASONS: Reason[] = [
  {
    pattern: /address already in use|port is already allocated/,
    code: "PortInUse",
    hint: "Stop what listens on that port.",
  },
  {
    pattern: /OOM-killed|memory limit too low|unable to set memory limit/i,
    code: "MemoryLimit",
    hint: "Raise Resources.Memory.",
  },
  {
    pattern: /bind source path does not exist/,
    code: "InputMissing",
    hint: "Docker must see the same files as the agent, under the same names.",
  },
  {
    pattern: /could not select device driver|unknown (or invalid )?runtime/i,
    code: "NodeError",
    hint: "Install NVIDIA's container toolkit on the node, and restart Docker.",
  },
  {
    pattern: /CDI device/i,
    code: "NodeError",
    hint: "Install NVIDIA's container toolkit on the node, and run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.",
  },
  {
    // A read-only file system is the task's fault only at a mount, not on Docker's own disk.
    pattern:
      /exec:|executable file|no command|chdir to cwd|unable to find (user|group)|not a directory|(create|duplicate) mount ?point|cannot be mounted|\/dev\/null: no such|(rootfs at|OCI ).*read-only file system/i,
    code: "InvalidImage",
    hint: "Check Entrypoint, Parameters, WorkingDirectory and the mounts against the image.",
  },
];

export function pullFailure(image: string, { detail, status }: DockerRefusal): RunError {
  const message = `The image ${image} can't be pulled: ${detail}`;
  if (/x509: certificate has expired or is not yet valid/.test(detail))
    return new UntrustedCertificate(
      message,
      "Check the node's clock, and the registry's certificate.",
    );
  if (mentionsFullDisk(detail))
    return new RunError("DiskFull", message, "Remove images that are not needed.");
  // Docker quotes the image's path, which could match any of the patterns.
  const cause = detail.replace(/\S*\/\S*/g, "");
  const { code = "TransferFailed", hint = CHECK_REGISTRY } =
    PULL_REASONS.find(({ pattern }) => pattern.test(cause)) ??
    PULL_REASONS.find(({ statuses }) => statuses?.includes(status)) ??
    {};
  return new RunError(code, message, hint);
}

export function startFailure(refusal: DockerRefusal): RunError {
  const { detail } = refusal;
  const reason = START_REASONS.find(({ pattern }) => pattern.test(detail));
  if (!reason || mentionsFullDisk(detail)) return refusal;
  return new RunError(reason.code, `The container can't be started: ${detail}`, reason.hint);
}
