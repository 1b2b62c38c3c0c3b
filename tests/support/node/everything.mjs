// Runs the reference MCP server, which binds every interface, in a network namespace with only loopback.
// The one way in is a socket at HOST PORT, which is opened outside and handed over.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";

const [host, port] = process.argv.slice(2);

if (host) {
  const listener = createServer();
  const inside = 'ip link set lo up && exec "$0" "$1"';
  const child = spawn("unshare", ["--map-root-user", "--net", "sh", "-c", inside, ...process.argv.slice(0, 2)], {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    env: { PATH: process.env.PATH, PORT: "3001" },
  });
  child.on("exit", (code) => process.exit(code ?? 1));
  await once(child, "message");
  await once(listener.listen(port, host), "listening");
  child.send("listener", listener);
  await once(child, "message");
  listener.close(() => console.log("handed over"));
} else {
  await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
  process.send("listening");
  const [, listener] = await once(process, "message");
  listener.on("connection", (outer) => {
    const inner = connect(process.env.PORT, "127.0.0.1");
    outer.on("error", () => inner.destroy());
    inner.on("error", () => outer.destroy());
    outer.pipe(inner).pipe(outer);
  });
  process.send("forwarding");
}
