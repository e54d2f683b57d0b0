// Each source connects to an audio context, and gives its node, how to start it and how to stop it.

export async function microphone(context) {
  if (!navigator.mediaDevices) throw new Error("A microphone needs https, or localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  return { node: context.createMediaStreamSource(stream), start: () => {}, stop };
}

export function playback(file, onEnd) {
  return async (context) => {
    const player = new Audio(URL.createObjectURL(file));
    await new Promise((resolve, reject) => {
      player.oncanplay = resolve;
      player.onerror = () => reject(new Error(`This browser cannot play ${file.name}.`));
    });
    const node = context.createMediaElementSource(player);
    node.connect(context.destination);
    player.onended = player.onerror = onEnd;
    const stop = () => {
      player.pause();
      URL.revokeObjectURL(player.src);
    };
    return { node, start: () => player.play(), stop };
  };
}
