kind: group
