import { type FailureCode, RunError, tellsOfFullDisk } from "../../../core/base/failure.ts";
import { UntrustedCertificate } from "../../../core/remote/refusals.ts";
import type { DockerRefusal } from "./api.ts";

/**
 * Mostly only the words tell why, and Docker's two image stores, runc, crun and Podman each have
 * their own. The first reason that fits counts. A status counts only if no words do.
 */
interface Reason {
  words: RegExp;
  statuses?: number[];
  code: FailureCode;
  hint: string;
}

export const CHECK_REGISTRY = "Check the registry, and the link to it.";

const PULL_REASONS: Reason[] = [
  {
    words: /toomanyrequests|too many requests|rate limit/i,
    code: "TransferFailed",
    hint: "The registry limits pulls. Run `docker login` as the agent's user, or use a mirror.",
  },
  {
    words:
      /unauthorized|forbidden|(?<!permission )denied|no basic auth|authentication required|auth token: invalid/i,
    statuses: [401, 403],
    code: "AccessDenied",
    hint: "Check its name, or run `docker login` as the agent's user.",
  },
  {
    words: /no matching manifest|no match for platform|no image found|cannot be used on/i,
    code: "InputMissing",
    hint: "Build the image for Linux on this architecture too.",
  },
  {
    words: /manifest.* unknown|name unknown|not found/i,
    statuses: [404],
    code: "NotFound",
    hint: "Check its name and its tag.",
  },
  {
    words: /HTTP response to HTTPS client/i,
    code: "RequestRefused",
    hint: "Give the registry TLS, or list it as insecure on the node.",
  },
  {
    words: /schema 1|unsupported media ?type|encountered remote|invalid reference format/i,
    statuses: [400],
    code: "InvalidImage",
    hint: "Check that it names a container image, in a format that the node's Docker reads.",
  },
];

const START_REASONS: Reason[] = [
  {
    words: /address already in use|port is already allocated/,
    code: "PortInUse",
    hint: "Stop what listens on that port.",
  },
  {
    words: /OOM-killed|memory limit too low|unable to set memory limit/i,
    code: "MemoryLimit",
    hint: "Raise Resources.Memory.",
  },
  {
    words: /bind source path does not exist/,
    code: "InputMissing",
    hint: "Docker must see the same files as the agent, under the same names.",
  },
  {
    words: /could not select device driver|unknown (or invalid )?runtime/i,
    code: "NodeError",
    hint: "Install NVIDIA's container toolkit on the node, and restart Docker.",
  },
  {
    words: /CDI device/i,
    code: "NodeError",
    hint: "Install NVIDIA's container toolkit on the node, and run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.",
  },
  {
    // A read-only file system is the task's fault only at a mount: Docker's own disk can turn so too.
    words:
      /exec:|executable file|no command|chdir to cwd|unable to find (user|group)|not a directory|(create|duplicate) mount ?point|cannot be mounted|\/dev\/null: no such|(rootfs at|OCI ).*read-only file system/i,
    code: "InvalidImage",
    hint: "Check Entrypoint, Parameters, WorkingDirectory and the mounts against the image.",
  },
];

export function pullFailure(image: string, { said, status }: DockerRefusal): RunError {
  const message = `The image ${image} can't be pulled: ${said}`;
  if (/x509: certificate has expired or is not yet valid/.test(said))
    return new UntrustedCertificate(
      message,
      "Check the node's clock, and the registry's certificate.",
    );
  if (tellsOfFullDisk(said))
    return new RunError("DiskFull", message, "Remove images that are not needed.");
  // Docker quotes the image's path, which may hold any of the words.
  const cause = said.replace(/\S*\/\S*/g, "");
  const { code = "TransferFailed", hint = CHECK_REGISTRY } =
    PULL_REASONS.find(({ words }) => words.test(cause)) ??
    PULL_REASONS.find(({ statuses }) => statuses?.includes(status)) ??
    {};
  return new RunError(code, message, hint);
}

export function startFailure(refusal: DockerRefusal): RunError {
  const { said } = refusal;
  const reason = START_REASONS.find(({ words }) => words.test(said));
  if (!reason || tellsOfFullDisk(said)) return refusal;
  return new RunError(reason.code, `The container can't be started: ${said}`, reason.hint);
}
