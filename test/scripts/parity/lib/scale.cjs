exports.scale = (value) => value * 10;
