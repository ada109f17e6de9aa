"use strict";

/**
 * Create a 3D scatter plot on `canvas`. Dragging and the arrow keys rotate it, + and - zoom, and Home resets the view.
 *
 * `scene` is {points: [[x, y, z]], colors: [one CSS color per point], lines?: [[point, point]],
 * labels?: [[point, text]], axisNames?: [three strings]}. Returns {updateScene}, which merges its argument into the scene.
 */
function createScatter3d(canvas, scene) {
  const DEFAULT_VIEW = { yaw: 0.6, pitch: 0.35, zoom: 1 };
  const AXIS_INDICES = [0, 1, 2];
  const DRAG_PIXELS_PER_RADIAN = 150;
  // Each value is [yawDelta, pitchDelta, zoomFactor?].
  const VIEW_CHANGES_BY_KEY = {
    ArrowLeft: [0.1, 0], ArrowRight: [-0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1],
    "+": [0, 0, 1.2], "=": [0, 0, 1.2], "-": [0, 0, 1 / 1.2],
  };
  const view = { ...DEFAULT_VIEW };
  const context = canvas.getContext("2d");
  let minCorner, maxCorner, center, radius;
  let isDrawScheduled = false;

  function computeBounds() {
    minCorner = AXIS_INDICES.map((axis) => scene.points.reduce((min, point) => Math.min(min, point[axis]), Infinity));
    maxCorner = AXIS_INDICES.map((axis) => scene.points.reduce((max, point) => Math.max(max, point[axis]), -Infinity));
    center = minCorner.map((value, axis) => (value + maxCorner[axis]) / 2);
    // All axes share one scale, so that screen distances are proportional to distances in the embedding.
    radius = Math.hypot(...maxCorner.map((value, axis) => value - center[axis])) || 1;
  }

  /** Return a function from a point to [screenX, screenY, depth], where depth increases toward the viewer. */
  function createProjection(width, height) {
    const scale = (view.zoom * Math.min(width, height)) / (1.9 * radius);
    const cosYaw = Math.cos(view.yaw), sinYaw = Math.sin(view.yaw);
    const cosPitch = Math.cos(view.pitch), sinPitch = Math.sin(view.pitch);
    return (point) => {
      const x = point[0] - center[0], y = point[1] - center[1], z = point[2] - center[2];
      const rotatedX = x * cosYaw - z * sinYaw;
      const rotatedZ = x * sinYaw + z * cosYaw;
      const rotatedY = y * cosPitch - rotatedZ * sinPitch;
      return [width / 2 + rotatedX * scale, height / 2 - rotatedY * scale, y * sinPitch + rotatedZ * cosPitch];
    };
  }

  function drawLine([startX, startY], [endX, endY], color, lineWidth) {
    context.strokeStyle = color;
    context.lineWidth = lineWidth;
    context.beginPath();
    context.moveTo(startX, startY);
    context.lineTo(endX, endY);
    context.stroke();
  }

  function drawLabel([x, y], text, color) {
    context.strokeStyle = "white";
    context.lineWidth = 3;
    context.strokeText(text, x + 5, y - 5);
    context.fillStyle = color;
    context.fillText(text, x + 5, y - 5);
  }

  function drawPoints(projectedPoints) {
    const markerRadius = Math.max(1.2, Math.min(4, 70 / Math.sqrt(projectedPoints.length)));
    const backToFrontIndices = [...projectedPoints.keys()].sort((a, b) => projectedPoints[a][2] - projectedPoints[b][2]);
    for (const index of backToFrontIndices) {
      const [x, y, depth] = projectedPoints[index];
      context.globalAlpha = 0.75 + (0.25 * depth) / radius;
      context.fillStyle = scene.colors[index];
      context.beginPath();
      context.arc(x, y, markerRadius * (1 + (0.3 * depth) / radius), 0, 2 * Math.PI);
      context.fill();
    }
    context.globalAlpha = 1;
  }

  function drawScene() {
    isDrawScheduled = false;
    const width = canvas.clientWidth, height = canvas.clientHeight, pixelRatio = window.devicePixelRatio || 1;
    canvas.width = width * pixelRatio;
    canvas.height = height * pixelRatio;
    context.scale(pixelRatio, pixelRatio);
    const projectPoint = createProjection(width, height);

    context.font = "12px system-ui, sans-serif";
    (scene.axisNames ?? ["latent 1", "latent 2", "latent 3"]).forEach((name, axis) => {
      const axisEnd = projectPoint(minCorner.map((value, index) => (index === axis ? maxCorner[index] : value)));
      drawLine(projectPoint(minCorner), axisEnd, "#c3cad4", 1);
      drawLabel(axisEnd, name, "#566070");
    });
    drawPoints(scene.points.map(projectPoint));
    for (const [start, end] of scene.lines ?? []) drawLine(projectPoint(start), projectPoint(end), "#1c2430", 2);
    context.font = "bold 13px system-ui, sans-serif";
    for (const [point, text] of scene.labels ?? []) drawLabel(projectPoint(point), text, "#1c2430");
  }

  function scheduleDraw() {
    if (!isDrawScheduled) requestAnimationFrame(drawScene);
    isDrawScheduled = true;
  }

  function updateView(yawDelta, pitchDelta, zoomFactor = 1) {
    view.yaw += yawDelta;
    view.pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.pitch + pitchDelta));
    view.zoom = Math.max(0.3, Math.min(20, view.zoom * zoomFactor));
    scheduleDraw();
  }

  function updateScene(changes) {
    scene = { ...scene, ...changes };
    computeBounds();
    scheduleDraw();
  }

  canvas.tabIndex = 0;
  canvas.style.touchAction = "none";
  canvas.style.cursor = "grab";
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    updateView(-event.movementX / DRAG_PIXELS_PER_RADIAN, event.movementY / DRAG_PIXELS_PER_RADIAN);
  });
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Home") Object.assign(view, DEFAULT_VIEW);
    else if (!VIEW_CHANGES_BY_KEY[event.key]) return;
    event.preventDefault();
    updateView(...(VIEW_CHANGES_BY_KEY[event.key] ?? [0, 0]));
  });
  new ResizeObserver(scheduleDraw).observe(canvas);

  updateScene({});
  return { updateScene };
}
