/** An IPv6 address has brackets in a URL and in a Host header, and none for a socket. */
export function bareHost(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
