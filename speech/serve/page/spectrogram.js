// Drawing the server's mel spectrogram, which has a byte for each band of each column.

const COLOURS = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];

export function draw(canvas, { bands, shades }) {
  const levels = atob(shades);
  Object.assign(canvas, { width: levels.length / bands, height: bands });
  const image = new ImageData(canvas.width, bands);
  for (let index = 0; index < levels.length; index++) {
    const place = (levels.charCodeAt(index) / 256) * (COLOURS.length - 1);
    const [low, high] = COLOURS.slice(Math.floor(place));
    const pixel = (bands - 1 - (index % bands)) * canvas.width + Math.floor(index / bands);
    image.data.set([...low.map((part, i) => part + (high[i] - part) * (place % 1)), 255], 4 * pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}
