name: none
block: null
