import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { text } from "node:stream/consumers";
import type { Reason } from "./files-left.ts";

/**
 * Linux refuses a read lease on a file that any process has open or mapped for writing, whatever its
 * user or container. `/proc` would show only the agent's own user. JavaScript has no `fcntl`, so Perl
 * asks, and prints each file's errno. Root in a container lacks CAP_LEASE, and asks as the owner.
 */
const LEASE_SCRIPT = String.raw`
use Fcntl;
my ($SET_LEASE, $READ_LOCK, $ACCESS_DENIED) = (1024, 0, 13);
$SIG{IO} = "IGNORE";
$/ = "\0";
sub lease { fcntl($_[0], $SET_LEASE, $READ_LOCK + 0) ? 0 : $! + 0 }
sub ask {
  sysopen(my $file, $_[0], O_RDONLY | O_NONBLOCK | O_NOFOLLOW) or return $! + 0;
  my $errno = lease($file);
  return $errno unless $errno == $ACCESS_DENIED && $> == 0;
  local $> = (stat $file)[4];
  return lease($file);
}
while (my $path = <STDIN>) { chomp $path; print ask($path), "\n" }
`;

export const BEING_WRITTEN: Reason = { text: "a program is still writing", isRoutine: true };

const REASON_BY_ERRNO: Record<number, Reason> = {
  [constants.errno.EAGAIN]: BEING_WRITTEN,
  [constants.errno.EACCES]: {
    text: "the agent needs CAP_LEASE to tell whether another user is still writing (`dunlin agent install` grants it if an --allow-path has :rw)",
  },
};
const NO_LEASES: Reason = {
  text: "the file system can't tell whether a program is still writing",
};
const NOT_LINUX: Reason = { text: "only Linux can tell whether a program is still writing" };
const NO_PERL: Reason = {
  text: "the agent needs a working `perl` to tell whether a program is still writing",
};

/** Finds the files that a program has open for writing, or for which that can't be ruled out. */
export async function findWriters(paths: readonly string[]): Promise<Map<string, Reason>> {
  if (paths.length === 0) return new Map();
  if (process.platform !== "linux") return new Map(paths.map((path) => [path, NOT_LINUX]));
  const errnos = await tryLeases(paths).catch(() => []);
  return new Map(
    paths.flatMap((path, index): [string, Reason][] => {
      const errno = errnos[index];
      if (errno === 0) return [];
      return [[path, errno === undefined ? NO_PERL : (REASON_BY_ERRNO[errno] ?? NO_LEASES)]];
    }),
  );
}

async function tryLeases(paths: readonly string[]): Promise<number[]> {
  const perl = spawn("perl", ["-e", LEASE_SCRIPT], {
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const closed = once(perl, "close");
  // A Perl that fails to start or ends early shows as missing answers.
  perl.stdin.on("error", () => {}).end(paths.map((path) => `${path}\0`).join(""));
  const [answers] = await Promise.all([text(perl.stdout), closed]);
  return (answers.match(/^\d+\n/gm) ?? []).map(Number);
}
