<?xml version="1.0" encoding="UTF-8"?>
<!-- Spark's S3 connector. The version must be that of the Hadoop inside pyspark. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.sealspan</groupId>
  <artifactId>spark</artifactId>
  <version>0</version>

  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
