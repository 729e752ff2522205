listeners:
  a: {listen: 1, to: b:2}
