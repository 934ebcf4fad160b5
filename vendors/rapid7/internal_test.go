package rapid7

var ReadExport = readExport
