imports: [pandas]
