import { join } from "node:path";

/** Where Docker or Podman may be, if no setting says. None, if `DOCKER_HOST` is not on this machine. */
export function defaultDockerSockets({
  DOCKER_HOST,
  XDG_RUNTIME_DIR,
}: NodeJS.ProcessEnv): string[] {
  if (DOCKER_HOST) return /^unix:\/\/(.*)/.exec(DOCKER_HOST)?.slice(1) ?? [];
  const directories = XDG_RUNTIME_DIR ? ["/var/run", XDG_RUNTIME_DIR] : ["/var/run"];
  return ["docker.sock", "podman/podman.sock"].flatMap((name) =>
    directories.map((each) => join(each, name)),
  );
}
